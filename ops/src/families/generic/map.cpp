#include "ops/src/families/generic/map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/policy.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

/// Drops the axes of size 1, and joins neighbours where one stride serves both in every operand.
void join_axes(MapOperands& operands) {
    const Shape& shape = operands.back().shape;
    for (int axis = operands.back().rank() - 1; axis >= 0; --axis) {
        const auto runs_on = [&](const Operand& x) { return x.strides[axis] == x.strides[axis + 1] * shape[axis + 1]; };
        const bool joins = axis + 1 < std::ssize(shape) && std::ranges::all_of(operands, runs_on);
        if (shape[axis] != 1 && !joins) continue;
        for (Operand& x : operands) {
            if (joins) x.shape[axis + 1] = x.shape[axis + 1] * x.shape[axis];
            x.shape.erase(x.shape.begin() + axis);
            x.strides.erase(x.strides.begin() + axis);
        }
    }
}

std::int64_t map_lanes(const Capabilities& device, const MapOperands& operands) {
    std::int64_t lanes = best_lanes(device, operands);
    for (const Operand& x : operands)
        while (!repeats_along_rows(x) && !has_aligned_rows(x, lanes)) lanes /= 2;
    return lanes;
}

std::optional<TurnedInput> find_turned_input(const MapOperands& operands) {
    // Below this, most of a tile would be empty, and the caches hold all the lines that neighbouring items touch.
    constexpr std::int64_t least_side = 8;
    const Operand& y = operands.back();
    if (y.rank() < 2 || y.strides.back() != 1 || y.shape.back().max() < least_side) return {};
    for (std::size_t input = 0; input + 1 < operands.size(); ++input) {
        const Operand& x = operands[input];
        if (has_dense_rows(x) || repeats_along_rows(x)) continue;
        for (int axis = 0; axis + 1 < x.rank(); ++axis)
            if (x.strides[axis] == 1 && x.shape[axis].max() >= least_side) return TurnedInput{input, axis};
    }
    return {};
}

/// On a GPU, 16-bit values move in vectors, or else their addresses would cost more than their bytes.
std::int64_t turned_lanes(const Capabilities& device, MapOperands operands, const TurnedInput& turned) {
    Operand& x = operands[turned.input];
    if (device.kind == DeviceKind::cpu || bytes_of(x.type, 1) != 2) return 1;
    std::swap(x.shape[turned.axis], x.shape.back());
    std::swap(x.strides[turned.axis], x.strides.back());
    return std::min<std::int64_t>(map_lanes(device, operands), 4);
}

Launch turned_launch(const Capabilities& device, const Operand& x, int axis, const Operand& y) {
    const Size rows = y.shape[axis], columns = y.shape.back();
    const std::int64_t bytes = x.type == i64 ? 8 : 4;
    const auto tile_bytes = [&](std::int64_t side) { return side * (side + 1) * bytes; };
    const bool is_large = std::min(rows.max(), columns.max()) > 32 && 2 * tile_bytes(64) <= local_room(device);
    const std::int64_t tile = is_large ? 64 : 32;
    const Operand batches = batches_of(x, axis), positions = dense_operand(y, y.address);

    Launch launch{"generic/elementwise/turned_map.cl", "turned_map",
                  count_of(batches.shape) * ceil_div(rows, tile) * ceil_div(columns, tile), group_size_for(device, 256),
                  tile_bytes(tile)};
    pass_strided(launch, "turned", batches, batches.rank());
    pass_strided(launch, "position", batches_of(positions, axis), batches.rank());
    pass_strided(launch, "y", y, y.rank());
    return launch.define("TILE", tile)
        .define("Index", count_of(y.shape).max() < std::int64_t{1} << 31 ? "uint" : "ulong")
        .define("Held", is_float(x.type) ? "float"
                        : bytes == 8     ? "long"
                                         : "int")
        .pass("rows", rows)
        .pass("columns", columns)
        .pass("turned_step", x.strides.back())
        .pass("position_step", positions.strides[axis]);
}

/// As `pass_strided`, but all inputs share the quotients of a position. Each step along an axis adds that axis's
/// stride, and takes back the steps along the next, so the offset is a sum of one product for each quotient.
void pass_input(Launch& launch, std::size_t k, const Operand& x) {
    const bool has_short_positions = count_of(x.shape).max() < std::int64_t{1} << 31;
    const auto argument = [&](const std::string& name, const Size& size) {
        launch.pass(name, size);
        return "a->" + name;
    };
    const auto quotient = [&](int axis) {
        const Size divisor = at_least_one(count_of(std::span(x.shape).subspan(axis + 1)));
        if (!has_short_positions) return "(i) / " + argument(fmt::format("divisor{}", axis), divisor);
        const Size inverse = (std::int64_t{1} << 62) / divisor + 1;
        return fmt::format("quotient_of(i, {})", argument(fmt::format("inverse{}", axis), inverse));
    };
    std::vector<std::string> terms;
    for (int axis = 0; axis < x.rank(); ++axis) {
        const bool is_last = axis + 1 == x.rank();
        const Size jump = is_last ? x.strides[axis] : x.strides[axis] - x.strides[axis + 1] * x.shape[axis + 1];
        if (jump == 0) continue;
        terms.push_back(is_last ? "(i)" : quotient(axis));
        if (jump != 1) terms.back() += " * (long)" + argument(fmt::format("x{}_jump{}", k, axis), jump);
    }
    pass_tensor(launch, fmt::format("x{}", k), x);
    launch.define(fmt::format("X{}_AT(i)", k), terms.empty() ? "0" : fmt::format("({})", join(terms, " + ")));
}

Launch generic_map_launch(const Capabilities& device, const Map& map, Type narrowest) {
    const auto& [operands, turned] = map;
    Launch launch = turned ? turned_launch(device, operands[turned->input], turned->axis, operands.back())
                           : fill_launch(device, "generic/elementwise/map.cl", "map", operands.back(),
                                         map_lanes(device, operands), narrowest);
    if (turned) launch.define("LANES", turned_lanes(device, operands, *turned));
    for (std::size_t k = 0; k + 1 < operands.size(); ++k)
        if (!map.is_turned(k)) pass_input(launch, k, operands[k]);
    return launch;
}

/// A map of about one token's values does not interrupt a GPU's persistent kernel.
Launch as_link_if_short(Launch launch, const Map& map, const Call& call, const Workspace& workspace) {
    constexpr std::int64_t most_values = 1 << 14;
    if (policy_of(workspace).link_items <= 1 || map.turned || map.operands.back().count().max() > most_values)
        return launch;
    launch = as_link(std::move(launch), call, workspace);
    if (launch.traits->chainable) launch.define("STEPS", 1).traits.to_change().is_filler = true;
    return launch;
}

}  // namespace

Operand batches_of(Operand x, int axis) {
    for (Shape* list : {&x.shape, &x.strides}) {
        list->pop_back();
        list->erase(list->begin() + axis);
    }
    return x;
}

Launch fill_launch(const Capabilities& device, std::string file, std::string function, const Operand& output,
                   std::int64_t lanes, Type loaded) {
    const Size vectors = count_of(output.shape) / lanes;
    Launch launch = spread(device, std::move(file), std::move(function), vectors, lanes);
    // A GPU's memory is kept busy only if each item has about 16 bytes on their way.
    const std::int64_t steps =
        launch.group_size == 1 ? 1 : std::clamp<std::int64_t>(16 / bytes_of(loaded, lanes), 1, 4);
    if (steps > 1) launch.groups = ceil_div(vectors, launch.group_size * steps);
    pass_strided(launch, "y", output, output.rank());
    return launch.define("LANES", lanes).define("STEPS", steps);
}

Launch map_launch(const Call& call, const Workspace& workspace, const Expression& expression,
                  std::vector<Operand> inputs, const Operand& output) {
    const Computation computation(expression, types_of(inputs), output.type);
    MapOperands operands = std::move(inputs);
    Type narrowest = f32;
    for (Operand& x : operands) {
        if (bytes_of(x.type, 1) < bytes_of(narrowest, 1)) narrowest = x.type;
        x = broadcast_to(x, output.shape);
    }
    operands.push_back(output);
    join_axes(operands);

    const Map map{operands, find_turned_input(operands)};
    std::optional<Launch> launch = policy_of(workspace).own_map(call.device, map);
    if (!launch) launch = as_link_if_short(generic_map_launch(call.device, map, narrowest), map, call, workspace);
    std::vector<std::string> loads;
    for (std::size_t k = 0; k + 1 < operands.size(); ++k) {
        const char* kind = map.is_turned(k)                  ? "TURNED"
                           : repeats_along_rows(operands[k]) ? "REPEATED"
                           : has_reversed_rows(operands[k])  ? "REVERSED"
                                                             : "DENSE";
        loads.push_back(fmt::format("{}_INPUT({}, {})", kind, is_integer(operands[k].type) ? "long" : "float", k));
    }
    launch->define("ENDS_IN_INTEGERS", computation.ends_in_integers()).define("EXPRESSION", computation.code(loads));
    return std::move(*launch);
}

}  // namespace quern::detail
