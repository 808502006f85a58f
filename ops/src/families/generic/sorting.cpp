// Sorts and sampling for any device. See keys.cl and sample.cl in kernels/generic/sorting.
#include "ops/src/families/generic/sorting.hpp"

#include <algorithm>
#include <bit>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "ops/src/defs/reductions/sampling.hpp"
#include "ops/src/families/generic/family.hpp"

namespace quern::detail {
namespace {

/// What fits into the local memory of every device.
constexpr std::int64_t longest_tile = 1024;

/// A bitonic network that keeps `kept` keys of each tile, or all if that is no fewer.
Launch tile_launch(const Capabilities& device, const Size& rows, const Size& columns, std::int64_t kept) {
    const std::int64_t tile = power_of_two_for(std::clamp<std::int64_t>(columns.max(), 2, longest_tile));
    const std::int64_t group_size = group_size_for(device, tile / 2);
    const std::int64_t room = group_size == 1 ? longest_tile : std::max<std::int64_t>(tile, 64);
    return Launch{"generic/sorting/sort_tiles.cl", "sort_tiles", rows * ceil_div(columns, tile), group_size, 8 * room}
        .pass("columns", columns)
        .pass("tile", tile)
        .pass("kept", std::min(kept, tile));
}

/// For a few keys of each row: each launch keeps that many of each tile, until a row is one tile.
std::vector<Launch> selection_launches(const Capabilities& device, const Size& rows, Size columns, std::int64_t count) {
    const bool is_cpu = device.kind == DeviceKind::cpu;
    const std::int64_t tile = is_cpu ? 32768 : longest_tile, kept = is_cpu ? count : power_of_two_for(count);
    std::vector<Launch> launches;
    for (bool is_last = false; !is_last;) {
        is_last = columns.max() <= tile;
        const Size tiles = ceil_div(columns, tile);
        launches.push_back(
            is_cpu ? Launch{"generic/sorting/keep_least.cl", "keep_least", rows * tiles, 1, 8 * longest_tile}
                         .pass("columns", columns)
                         .pass("tile", tile)
                         .pass("kept", kept)
                   : tile_launch(device, rows, columns, kept));
        launches.back().pass("y_columns", columns = tiles * kept);
        launches.back().traits.to_change().chainable = is_cpu;
    }
    return launches;
}

/// Sorts tiles, and then doubles the length of the sorted runs with each launch. No run is merged past `count` keys.
std::vector<Launch> merge_launches(const Capabilities& device, const Size& rows, const Size& columns,
                                   const Size& count) {
    // A GPU needs many items, and each of them pays for a bisection.
    const std::int64_t stretch = device.kind == DeviceKind::cpu     ? longest_tile
                                 : (rows * columns).max() > 1 << 19 ? 8
                                                                    : 4;
    std::vector launches{tile_launch(device, rows, columns, longest_tile)};
    for (std::int64_t run = longest_tile; run < columns.max(); run *= 2)
        launches.push_back(
            spread(device, "generic/sorting/merge_runs.cl", "merge_runs", rows * ceil_div(columns, stretch), stretch)
                .pass("columns", columns)
                .pass("run", run)
                .pass("limit", count)
                .pass("stretch", stretch));
    for (Launch& launch : launches) launch.pass("y_columns", columns);
    return launches;
}

/// Joins the launches through two buffers of keys, from x to the outputs.
void connect(std::vector<Launch>& launches, const Call& call, Workspace& workspace) {
    const Operand& x = call.inputs[0];
    const auto [descending, count] = call.attributes.as<SortAttributes>();
    std::vector<Address> keys;
    for (std::size_t i = 0; i < launches.size(); ++i) {
        launches[i].define("FIRST", i == 0).define("LAST", i + 1 == launches.size());
        if (i == 0) continue;
        // No launch writes more than the one before.
        const Size written = rows_of(x.shape) * std::get<Size>(launches[i - 1].arguments.at("y_columns"));
        if (keys.size() < 2) keys.push_back(workspace.scratch(8 * written.max()));
        launches[i - 1].pass("y", keys[(i - 1) % 2]);
        launches[i].pass("keys", keys[(i - 1) % 2]);
    }
    const auto pass_x = [&](Launch& launch) { pass_rows(launch.define("INTEGERS", is_integer(x.type)), "x", x); };
    pass_x(launches.front().pass("descending", descending));
    launches.back().pass("y", call.outputs[0].address).pass("y_columns", count);
    if (call.outputs.size() == 1) return;
    pass_x(launches.back());
    pass_tensor(launches.back(), "values", call.outputs[1]);
}

std::vector<Launch> dispatch_sample(const Call& call, Workspace& /*workspace*/) {
    // The kernel's bins, or a key for each item.
    constexpr std::int64_t most_items = 1024, local_bytes = 8 * (1024 + 32), gpu_batch = 16;
    const Operand &logits = call.inputs[0], &y = call.outputs[0];
    const Size& choices = logits.shape.back();
    const bool is_cpu = call.device.kind == DeviceKind::cpu;
    // One group must keep enough loads under way for a whole row.
    const auto largest = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(call.device.max_group_size));
    const std::int64_t wanted = choices.max() > 8192 ? most_items : 256;
    Launch launch{"generic/sorting/sample.cl", "sample_logits", y.count(), is_cpu ? 1 : std::min(wanted, largest),
                  local_bytes};
    pass_rows(launch.define("LANES", 1).define("BATCH", is_cpu ? 1 : gpu_batch), "logits", logits);
    for (std::size_t input = 1; const char* name : sampling_settings)
        pass_strided(launch, name, broadcast_to(call.inputs[input++], y.shape), y.rank());
    return {launch.pass("choices", choices).pass("y", y.address)};
}

}  // namespace

std::vector<Launch> dispatch_sort(const Call& call, Workspace& workspace) {
    const Size rows = rows_of(call.inputs[0].shape), columns = call.inputs[0].shape.back();
    const Size count = call.attributes.as<SortAttributes>().count;
    const bool selects = count != columns && count.max() <= longest_tile / 4;
    auto launches = selects ? selection_launches(call.device, rows, columns, count.max())
                            : merge_launches(call.device, rows, columns, count);
    connect(launches, call, workspace);
    return launches;
}

void add_generic_sorts(OpRegistry& registry) {
    add_variants(registry, {"argsort"}, {{Family::generic, "merge_sort", dispatch_sort}});
    add_variants(registry, {"top_k"}, {{Family::generic, "select", dispatch_sort}});
    add_variants(registry, {"sample_logits"}, {{Family::generic, "sample", dispatch_sample}});
}

}  // namespace quern::detail
