#include "ops/src/families/generic/indexing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/map.hpp"

namespace quern::detail {
namespace {

/// Decodes every row of the dense `matrix` into the float `output`.
Launch decode_launch(const Capabilities& device, const Operand& matrix, const Operand& output) {
    const Size& columns = matrix.shape.back();
    const std::int64_t parts = device.kind == DeviceKind::cpu ? 1 : 4;
    Launch launch = spread(device, "generic/indexing/decode_rows.cl", "decode_rows",
                           rows_of(output.shape) * ceil_div(columns, 32) * parts, 32 / parts);
    define_matrix(launch.define("PARTS", parts), matrix);
    pass_tensor(launch, "y", output);
    return launch.pass("table", matrix.address).pass("columns", columns);
}

/// Rounds the float `rows` into `blocks`, which has their shape.
Launch encode_launch(const Capabilities& device, const Operand& rows, const Operand& blocks) {
    Launch launch = spread(device, "generic/indexing/encode_rows.cl", "encode_rows", count_of(rows.shape) / 32, 32);
    define_matrix(launch, blocks);
    pass_rows(launch, "table", blocks);
    pass_strided(launch, "rows", rows, rows.rank());
    return launch.define("ALIGNED", has_aligned_rows(rows, 4)).pass("columns", rows.shape.back());
}

std::vector<Launch> dispatch_dequantize(const Call& call, Workspace& /*workspace*/) {
    return {decode_launch(call.device, call.inputs[0], call.outputs[0])};
}

std::vector<Launch> dispatch_quantize(const Call& call, Workspace& /*workspace*/) {
    return {encode_launch(call.device, call.inputs[0], call.outputs[0])};
}

/// The axes of what one index names.
std::span<const Size> row_shape(const TensorType& table, int batch_axes) {
    return std::span(table.shape).subspan(batch_axes + 1);
}

/// Lets a launch that sees the table as a matrix use `table_row`.
Launch with_table_rows(Launch launch, const Call& call, Workspace& workspace, int batch_axes) {
    const auto inner = row_shape(call.inputs[0], batch_axes);
    pass_indices(launch, workspace, call.inputs[1], call.inputs[0], batch_axes);
    return launch.pass("inner_rows", count_of(inner.first(inner.size() - 1)));
}

Launch move_rows(const Call& call, Workspace& workspace, const Operand& rows, bool scatter, int batch_axes = 0) {
    const Operand& table = call.inputs[0];
    // The narrower of the two sets the width, so that both move at least 16 bytes at a time.
    const auto lanes_for = [&](const Operand& x) { return best_lanes(call.device, std::span(&x, 1)); };
    std::int64_t lanes = table.rank() > batch_axes + 1 ? std::max(lanes_for(table), lanes_for(rows)) : 1;
    while (!has_aligned_rows(table, lanes) || !has_aligned_rows(rows, lanes)) lanes /= 2;
    Launch launch =
        spread(call.device, "generic/indexing/move_rows.cl", "move_rows", count_of(rows.shape) / lanes, lanes);
    launch = as_link(launch, call, workspace);
    pass_strided(launch, "table", table, table.rank());
    pass_strided(launch, "rows", rows, rows.rank());
    pass_indices(launch, workspace, call.inputs[1], table, batch_axes);
    return launch.define("LANES", lanes)
        .define("SCATTER", scatter)
        .define("INTEGERS", is_integer(table.type))
        .pass("columns", count_of(row_shape(table, batch_axes)));
}

std::vector<Launch> dispatch_get_rows(const Call& call, Workspace& workspace) {
    const Operand& table = call.inputs[0];
    const int batch_axes = call.attributes.as<GetRowsAttributes>().batch_axes;
    if (!is_quantized(table.type) && !table.layout->is_tiled())
        return {move_rows(call, workspace, call.outputs[0], false, batch_axes)};
    const Launch launch = as_link(decode_launch(call.device, table, call.outputs[0]), call, workspace);
    return {with_table_rows(launch, call, workspace, batch_axes)};
}

std::vector<Launch> dispatch_set_rows(const Call& call, Workspace& workspace) {
    const Operand &table = call.inputs[0], &rows = call.inputs[2];
    Launch launch = is_quantized(table.type)
                        ? with_table_rows(encode_launch(call.device, rows, table), call, workspace, 0)
                        : move_rows(call, workspace, rows, true);
    if (call.inputs.size() > 3) pass_superseded(launch, call.inputs[3]);
    return {launch};
}

std::string superseded_declines(const Call& call) {
    return call.inputs[0].count().max() < std::numeric_limits<std::uint32_t>::max() ? "" : "counts indices in 32 bits";
}

std::vector<Launch> dispatch_superseded(const Call& call, Workspace& workspace) {
    // Up to here, one group is about as quick as a second launch.
    constexpr std::int64_t most_for_one_group = 4096;
    const auto [type, shape] = call.attributes.as<SupersededAttributes>();
    const Size count = call.inputs[0].count();
    Launch launch =
        as_link(spread(call.device, "generic/indexing/superseded.cl", "find_superseded", count, 2), call, workspace);
    pass_indices(launch, workspace, call.inputs[0], dense_operand({type, shape}, {}));
    launch.pass("slots", workspace.scratch(8 * count.max())).pass("superseded", call.outputs[0].address);
    const auto doing = [&](bool clears, bool enters) {
        return Launch(launch).define("CLEARS", clears).define("ENTERS", enters);
    };
    if (count.max() > most_for_one_group) return {doing(true, false), doing(false, true)};
    launch.groups = 1;
    launch.define("GROUP_SHARE", most_for_one_group);
    return {doing(true, true)};
}

std::vector<Launch> dispatch_sum_rows(const Call& call, Workspace& workspace) {
    const Operand &rows = call.inputs[0], &table = call.outputs[0];
    const std::int64_t lanes = row_lanes(call.device, {&rows, 1}, call.outputs);
    const std::int64_t steps = call.device.kind == DeviceKind::cpu && rows.shape[2] != 1 ? 8 : 1;
    Launch launch = spread(call.device, "generic/indexing/sum_rows.cl", "sum_rows",
                           rows_of(rows.shape) * ceil_div(rows.shape[2], lanes * steps), lanes * steps);
    pass_indices(launch, workspace, call.inputs[1], table, 1);
    launch.define("LANES", lanes).define("STEPS", steps).pass("columns", rows.shape[2]);
    launch.pass("rows", rows.address).pass("order", call.inputs[2].address).pass("table", table.address);
    const std::int64_t least_pieces = ceil_div(std::max<std::int64_t>(rows.shape[2].min(), 1), lanes * steps);
    launch.traits.to_change().long_loop = {
        .turns = rows_of(rows.shape),
        .turn_waits = 2,
        .turn_groups = static_cast<double>(least_pieces) / static_cast<double>(launch.group_size)};
    return {map_launch(call, workspace, Expression::number(0), {}, table), launch};
}

std::vector<Launch> dispatch_gather(const Call& call, Workspace& workspace) {
    const int axis = call.attributes.as<AxisAttributes>().axis;
    const Operand &x = call.inputs[0], &indices = call.inputs[1];
    Operand at_index_zero = x;
    at_index_zero.shape = indices.shape;
    at_index_zero.strides[axis] = 0;

    Launch launch = fill_launch(call.device, "generic/indexing/gather.cl", "gather", call.outputs[0], 1, x.type);
    pass_strided(launch, "x", at_index_zero, x.rank());
    pass_strided(launch, "indices", indices, x.rank());
    workspace.guard(launch, fmt::format("the index {{}} is outside axis {} of {}", axis, x.to_string()));
    return {launch.define("INTEGERS", is_integer(x.type)).pass("extent", x.shape[axis]).pass("step", x.strides[axis])};
}

template <bool adds>
std::vector<Launch> dispatch_block_write(const Call& call, Workspace& workspace) {
    const Operand& values = call.inputs[1];
    if (count_of(values.shape).max() == 0) return {};
    const Operand block = block_of(call.outputs[0], call.attributes.as<BlockAttributes>().begins, values.shape);
    Launch launch = adds ? map_launch(call, workspace, Expression("$0 $1 add"), {block, values}, block)
                         : map_launch(call, workspace, Expression::input(0), {values}, block);
    // It meets no faults of its own, but must see those of earlier steps.
    workspace.guard(launch, "");
    return {launch.define("WRITES_STATE", 1)};
}

}  // namespace

void pass_indices(Launch& launch, Workspace& workspace, const Operand& indices, const Operand& table, int batch_axes) {
    pass_strided(launch, "indices", indices, indices.rank());
    launch.pass("table_rows", table.shape[batch_axes]);
    if (batch_axes > 0)
        launch.define("BATCHED", 1).pass("batch_indices", count_of(std::span(indices.shape).subspan(batch_axes)));
    workspace.guard(launch, "the index {} is outside the rows of " + table.to_string());
}

void add_generic_indexing(OpRegistry& registry) {
    add_variants(registry, {"dequantize"}, {{Family::generic, "decode", dispatch_dequantize}});
    add_variants(registry, {"quantize"}, {{Family::generic, "encode", dispatch_quantize}});
    add_variants(registry, {"get_rows"}, {{Family::generic, "get_rows", dispatch_get_rows}});
    add_variants(registry, {"set_rows"}, {{Family::generic, "set_rows", dispatch_set_rows}});
    add_variants(registry, {"superseded"}, {{Family::generic, "superseded", dispatch_superseded, superseded_declines}});
    add_variants(registry, {"sum_rows"}, {{Family::generic, "runs", dispatch_sum_rows}});
    add_variants(registry, {"gather"}, {{Family::generic, "gather", dispatch_gather}});
    add_variants(registry, {"set_slice"}, {{Family::generic, "map", dispatch_block_write<false>}});
    add_variants(registry, {"add_slice"}, {{Family::generic, "map", dispatch_block_write<true>}});
}

}  // namespace quern::detail
