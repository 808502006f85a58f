#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/policy.hpp"
#include "ops/src/families/generic/rows/rows.hpp"

namespace quern::detail {
namespace {

/// The vectors that a GPU's item takes if there are enough items. It needs more of the narrow ones to keep memory busy.
std::int64_t usual_column_steps(Type type, std::int64_t lanes) { return bytes_of(type, lanes) >= 16 ? 4 : 8; }

/// The vectors that an item can keep in its registers.
std::int64_t most_column_steps(std::int64_t row_vectors, std::int64_t lanes) { return lanes == 1 ? 16 : row_vectors; }

Launch row_launch(const Call& call, const Workspace& workspace, Launch launch, RowPhase phase, std::int64_t lanes,
                  std::int64_t item_columns) {
    const std::int64_t steps = std::max<std::int64_t>(1, ceil_div(item_columns, lanes));
    const bool keeps = launch.group_size > 1 && steps <= most_column_steps(policy_of(workspace).row_vectors, lanes);
    launch.local_bytes = 4 * launch.group_size;
    pass_rows(launch, "x", call.inputs[0]);
    pass_tensor(launch, "y", call.outputs[0]);
    return launch.define("LANES", lanes)
        .define("COLUMN_STEPS", keeps ? steps : 0)
        .define("PHASE", static_cast<int>(phase))
        .pass("rows", rows_of(call.inputs[0].shape))
        .pass("columns", call.inputs[0].shape.back());
}

}  // namespace

std::int64_t piece_columns_for(const Capabilities& device, std::int64_t row_vectors, const Operand& x,
                               std::int64_t lanes) {
    // Every piece reads the measures of all the others.
    constexpr std::int64_t most_pieces = 1024, cpu_piece = 16384;
    const std::int64_t columns = x.shape.back().max(), step_columns = group_size_for(device, 256) * lanes;
    if (device.kind == DeviceKind::cpu) {
        const bool has_enough_rows = rows_of(x.shape).min() >= 4 * device.compute_units;
        if (columns <= cpu_piece * (has_enough_rows ? 16 : 4)) return 0;
        return round_up(ceil_div(columns, most_pieces), cpu_piece);
    }
    if (columns <= step_columns * most_column_steps(row_vectors, lanes)) return 0;
    return round_up(ceil_div(columns, most_pieces), step_columns * usual_column_steps(x.type, lanes));
}

Launch whole_rows_launch(const Call& call, const Workspace& workspace, std::string file, std::string function,
                         std::int64_t lanes) {
    const Capabilities& device = call.device;
    const Size rows = rows_of(call.inputs[0].shape), columns = call.inputs[0].shape.back();
    const std::int64_t vectors = std::max<std::int64_t>(columns.max() / lanes, 1);
    const auto items = power_of_two_for(ceil_div(vectors, usual_column_steps(call.inputs[0].type, lanes)));
    // A GPU holds few groups at a time, so small ones would leave most of it idle.
    constexpr std::int64_t shared_group = 256;
    const bool shares = vectors <= 128 && rows.max() >= 8 * device.compute_units &&
                        group_size_for(device, shared_group) == shared_group;
    const std::int64_t group_size = group_size_for(device, shares ? shared_group : items);
    const std::int64_t team = shares ? items : group_size;

    Launch launch{std::move(file), std::move(function), ceil_div(rows, group_size / team) * min(columns, 1),
                  group_size};
    if (shares) launch.define("TEAM", team);
    return row_launch(call, workspace, launch, RowPhase::whole, lanes, ceil_div(columns.max(), team));
}

std::vector<Launch> row_launches(const Call& call, Workspace& workspace, std::string file, std::string function,
                                 std::int64_t lanes) {
    const Shape& shape = call.inputs[0].shape;
    const Policy& policy = policy_of(workspace);
    std::int64_t piece_columns = piece_columns_for(call.device, policy.row_vectors, call.inputs[0], lanes);
    if (piece_columns == 0) return {whole_rows_launch(call, workspace, std::move(file), std::move(function), lanes)};
    // Where groups wait for each other, longer pieces keep more loads under way, if there are rows enough.
    const bool has_many_pieces = count_of(shape).max() >= 16 * piece_columns * call.device.compute_units;
    if (policy.joins_row_pieces && has_many_pieces) {
        const std::int64_t steps = workspace.choose("steps", {8, 12, 16}, 12);
        piece_columns = std::max(piece_columns, steps * group_size_for(call.device, 256) * lanes);
    }

    const Size pieces = ceil_div(shape.back(), piece_columns);
    Launch launch{std::move(file), std::move(function), rows_of(shape) * pieces, group_size_for(call.device, 256)};
    launch.pass("measures", workspace.scratch(16 * launch.groups.max()))
        .pass("pieces", pieces)
        .pass("piece_columns", piece_columns);
    const std::int64_t item_columns = piece_columns / launch.group_size;
    return {row_launch(call, workspace, launch, RowPhase::measure, lanes, item_columns),
            row_launch(call, workspace, launch, RowPhase::finish, lanes, item_columns)};
}

std::vector<Launch> row_links(const Call& call, Workspace& workspace, std::string file, std::string function,
                              std::int64_t lanes) {
    const Capabilities& device = call.device;
    const Size rows = rows_of(call.inputs[0].shape), columns = call.inputs[0].shape.back();
    const Policy& policy = policy_of(workspace);
    if (policy.link_items > 1 && device.max_group_size >= policy.link_items && rows.max() <= device.compute_units &&
        piece_columns_for(device, policy.row_vectors, call.inputs[0], lanes) == 0) {
        Launch link{std::move(file), std::move(function), rows * min(columns, 1), policy.link_items};
        link.traits.to_change().chainable = true;
        return {row_launch(call, workspace, link, RowPhase::whole, lanes, ceil_div(columns.max(), policy.link_items))};
    }
    auto launches = row_launches(call, workspace, std::move(file), std::move(function), lanes);
    for (Launch& launch : launches) launch.traits.to_change().chainable = policy.link_items == 1;
    return launches;
}

}  // namespace quern::detail
