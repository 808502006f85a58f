// Shapes the launch of kernels/generic/product/matvec.cl.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/product/tile.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t run_items = std::int64_t{gpu_tiles.tile_rows} * gpu_tiles.tile_groups;

struct PanelShape {
    std::int64_t block_bytes = 0, tokens = 0, runs = 0;
    /// In blocks of 32 columns.
    std::int64_t width = 0;

    std::int64_t team_blocks() const { return runs * run_items / tokens / 4; }
    std::int64_t least_width(std::int64_t depth) const {
        return std::max(gpu_tiles.tile_groups * runs * depth, team_blocks());
    }
    /// The panel, whose place the sums take in the end, and then the norms' factors and the slots of team_sum.
    std::int64_t local_bytes(std::int64_t blocks) const {
        return tokens * blocks * block_bytes + round_up(4 * (tokens + runs * run_items), 16);
    }
};

/// Several groups must fit in a compute unit, to cover for each other's waits. NVIDIA's have more than a group may
/// take.
std::int64_t panel_room(const Capabilities& device) {
    return std::min<std::int64_t>(local_room(device) / (device.compute_capability != 0 ? 1 : 2), 40 << 10);
}

/// 1, 2, 4 and so on.
std::vector<std::int64_t> powers_up_to(std::int64_t most) {
    std::vector<std::int64_t> powers{1};
    while (2 * powers.back() <= most) powers.push_back(2 * powers.back());
    return powers;
}

/// Each group prepares x, so the more pairs it has, the less that costs. Runs share a pair only to fill the device, and
/// only while all of them can start at once.
std::int64_t usual_group_pairs(const Product& product, const PanelShape& panel, std::int64_t turns) {
    constexpr std::int64_t resident_runs = 16;
    // Copying x is nothing beside the reading of f32 weights, and with several tokens the products keep a compute unit
    // busy. So short groups are better, which load the units evenly however few of them fit in one.
    const bool wants_short_groups = product.w.type == f32 && !product.normed && panel.tokens > 1;
    const std::int64_t pairs = (matrices_of(product) * product.pairs(gpu_tiles.tile_rows)).max();
    const std::int64_t room = product.call.device.compute_units * resident_runs / std::max<std::int64_t>(pairs, 1) /
                              std::max<std::int64_t>(product.busy_tiles(panel.tokens), 1);
    std::int64_t shares = 1;
    while (shares < std::min(panel.runs, turns) && (wants_short_groups || 2 * shares <= room)) shares *= 2;
    return panel.runs / shares;
}

}  // namespace

std::string matvec_objection(const Product& product) {
    if (product.routed && product.matrix_tokens() > 16) return "is for at most 16 tokens an expert";
    if (product.matrix_tokens() > 32) return "is for at most 32 tokens";
    return product.call.device.max_group_size < run_items ? fmt::format("needs groups of {} items", run_items) : "";
}

std::vector<Launch> generic_matvec(const Call& call, Workspace& workspace, Arithmetic arithmetic, bool uses_features) {
    Product product(call);
    const Capabilities& device = call.device;
    PanelShape panel{.block_bytes = arithmetic == Arithmetic::bytes ? rounded_block_bytes : 144,
                     .tokens = power_of_two_for(std::min<std::int64_t>(product.matrix_tokens(), 8)),
                     .runs = std::max<std::int64_t>(group_size_for(device, 256) / run_items, 1)};
    const auto fits = [&](std::int64_t blocks) { return panel.local_bytes(blocks) <= panel_room(device); };
    while (panel.runs > 1 && !fits(panel.least_width(1))) panel.runs /= 2;
    // Weights that are on their way may take a third of the registers, or one read of them half. Long turns
    // along short rows would leave runs without work.
    const std::int64_t registers = item_registers(device), read_registers = 2 * group_registers(product);
    const bool prefetches = device.kind != DeviceKind::cpu && 2 * read_registers <= registers;
    auto depths = powers_up_to(prefetches ? 4 : 1);
    while (depths.size() > 1 && !fits(panel.least_width(depths.back()))) depths.pop_back();
    std::int64_t usual_depth = panel.tokens == 1 ? depths.back() : 1;
    const std::int64_t tiles = ceil_div(product.columns.max(), 32 * gpu_tiles.tile_groups);
    while (usual_depth > 1 && (usual_depth * read_registers > std::min<std::int64_t>(registers, 128) / 3 ||
                               usual_depth * panel.runs >= 2 * tiles))
        usual_depth /= 2;
    const std::int64_t depth = workspace.choose("depth", depths, usual_depth);
    panel.width = panel.least_width(depth);
    while (panel.width < 128 && fits(2 * panel.width)) panel.width *= 2;
    const std::int64_t group_pairs = workspace.choose("group_pairs", powers_up_to(panel.runs),
                                                      usual_group_pairs(product, panel, ceil_div(tiles, depth)));

    std::vector<Launch> launches;
    product.route(panel.tokens, workspace, launches);
    Launch launch{"generic/product/matvec.cl", "matvec", 0, panel.runs * run_items, panel.local_bytes(panel.width)};
    product.pass_activations(launch);
    pass_tiles(launch, product, product.x, gpu_tiles.tile_rows, panel.tokens, group_pairs);
    launch.define("ARITHMETIC_FILE", arithmetic == Arithmetic::bytes ? "\"generic/product/matvec_bytes.cl\""
                                                                     : "\"generic/product/matvec_floats.cl\"");
    launch.define("PANEL_BLOCKS", panel.width).define("DEPTH", depth).define("PREFETCH", prefetches);
    // One token's x is prepared in the shadow of the weights.
    const bool hurries_x = prefetches && panel.tokens > 1 && registers > 128;
    launch.define("X_AT_ONCE", std::min<std::int64_t>(panel.width / panel.team_blocks(), hurries_x ? 4 : 1));
    if (arithmetic == Arithmetic::floats) launch.pass_float("shifter", 0x1p23F);
    launch.pass("share_bits", std::countr_zero(static_cast<std::uint64_t>(panel.runs / group_pairs)));
    use_features(launch, device, uses_features ? features_for(device, arithmetic, launch.group_size) : Features{});
    // No GPU has run this kernel in every format, not even those whose own families have been measured.
    launch.traits.to_change().must_prove = true;
    launches.push_back(std::move(launch));
    return launches;
}

}  // namespace quern::detail
