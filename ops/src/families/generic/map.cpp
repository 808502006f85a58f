// Launches that compute each value of a tensor on its own.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/cpu/runs.hpp"

namespace quern::detail {
namespace {

/// The operands of a map, all of the output's shape. The output is the last.
using MapOperands = std::vector<Operand>;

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

bool repeats_along_rows(const Operand& x) { return x.rank() > 0 && x.strides.back() == 0; }

std::int64_t map_lanes(const Capabilities& device, const MapOperands& operands) {
    std::int64_t lanes = best_lanes(device, operands);
    for (const Operand& x : operands)
        while (!repeats_along_rows(x) && !has_aligned_rows(x, lanes)) lanes /= 2;
    return lanes;
}

/// An input whose neighbours in memory lie along another axis than the output's.
struct TurnedInput {
    std::size_t input;
    int axis;
};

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

/// The batches of a tiled map: x without the two axes of the tiles.
Operand batches_of(Operand x, int axis) {
    for (Shape* list : {&x.shape, &x.strides}) {
        list->pop_back();
        list->erase(list->begin() + axis);
    }
    return x;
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
    const bool is_large = std::min(rows.max(), columns.max()) > 32 && 2 * tile_bytes(64) <= device.local_bytes;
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
        .define("Staged", is_float(x.type) ? "float"
                          : bytes == 8     ? "long"
                                           : "int")
        .pass("rows", rows)
        .pass("columns", columns)
        .pass("turned_step", x.strides.back())
        .pass("position_step", positions.strides[axis]);
}

/// Makes the groups of a launch of kernels/cpu/map.cl take tiles.
void turn_on_cpu(Launch& launch, const Capabilities& device, const Operand& x, int axis, const Operand& y) {
    // Memory gives and takes runs of 1 KiB well. The margin keeps a column's values apart in the cache, and has room
    // for a vector that reaches past a row's end.
    const std::int64_t bytes = bytes_of(x.type, 1), margin = bytes < 4 ? 64 / bytes : 16, side = bytes < 4 ? 8 : 4;
    std::int64_t tile_rows = 1024 / bytes, tile_columns = 256;
    while (tile_rows * (tile_columns + margin) * bytes > device.local_bytes) tile_rows /= 2, tile_columns /= 2;

    const Operand batches = batches_of(x, axis);
    Operand numbers = y;
    numbers.shape.back() = 1;
    numbers = dense_operand(numbers, y.address);
    pass_strided(launch, "turned", batches, batches.rank());
    pass_strided(launch, "number", batches_of(numbers, axis), batches.rank());
    launch.groups =
        count_of(batches.shape) * ceil_div(y.shape[axis], tile_rows) * ceil_div(y.shape.back(), tile_columns);
    launch.local_bytes = tile_rows * (tile_columns + margin) * bytes;
    launch.define("TILE_ROWS", tile_rows).define("TILE_COLUMNS", tile_columns);
    launch.define("TILE_PITCH", tile_columns + margin).define("SIDE", side).define("TWICE_SIDE", 2 * side);
    launch.pass("rows", y.shape[axis]).pass("turned_step", x.strides.back()).pass("number_step", numbers.strides[axis]);
    launch.define("FETCHES_AHEAD", 1).pass("rows_ahead", 2 * numbers.strides[axis]);
}

/// Nothing, unless the rows of all inputs but the turned one are dense or repeat a value.
std::optional<Launch> cpu_map_launch(const Capabilities& device, const Expression& expression,
                                     const MapOperands& operands, const std::optional<TurnedInput>& turned) {
    const Operand& y = operands.back();
    if (!suits_cpu_runs(device, y)) return {};
    Launch launch = cpu_fill_launch(device, "cpu/map.cl", "map_runs", y);
    constexpr std::int64_t values_ahead = 1024;
    const std::int64_t rows_ahead = y.rank() > 1 ? values_ahead / y.shape.back().max() : 0;
    launch.define("FETCHES_AHEAD", rows_ahead > 0).pass("rows_ahead", rows_ahead);
    std::vector<std::string> loads(operands.size() - 1, "TURNED_INPUT");
    std::string starts;
    for (std::size_t k = 0; k < loads.size(); ++k) {
        const Operand& x = operands[k];
        if (turned && turned->input == k) {
            turn_on_cpu(launch, device, x, turned->axis, y);
            starts += "0, ";
            continue;
        }
        if (!has_dense_rows(x) && !repeats_along_rows(x)) return {};
        pass_rows(launch, fmt::format("x{}", k), x);
        starts += fmt::format("X{}_AT(number), ", k);
        loads[k] = fmt::format("{}_INPUT({})", repeats_along_rows(x) ? "REPEATED" : "DENSE", k);
    }
    launch.define("INPUTS", std::ssize(loads))
        .define("ROW_STARTS(number)", starts)
        .define("EXPRESSION", expression.code(loads));
    return launch;
}

}  // namespace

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

Launch map_launch(const Capabilities& device, const Expression& expression, std::vector<Operand> inputs,
                  const Operand& output) {
    const std::size_t count = inputs.size();
    const bool integers = std::ranges::all_of(inputs, is_integer, &Operand::type) && is_integer(output.type);
    MapOperands operands = std::move(inputs);
    Type narrowest = f32;
    for (Operand& x : operands) {
        if (bytes_of(x.type, 1) < bytes_of(narrowest, 1)) narrowest = x.type;
        x = broadcast_to(x, output.shape);
    }
    operands.push_back(output);
    join_axes(operands);

    const auto turned = find_turned_input(operands);
    if (auto launch = cpu_map_launch(device, expression, operands, turned))
        return std::move(launch->define("INTEGERS", integers));
    Launch launch = turned ? turned_launch(device, operands[turned->input], turned->axis, operands.back())
                           : fill_launch(device, "generic/elementwise/map.cl", "map", operands.back(),
                                         map_lanes(device, operands), narrowest);
    if (turned) launch.define("LANES", turned_lanes(device, operands, *turned));
    std::vector<std::string> loads(count, "TO_REAL(staged)");
    for (std::size_t k = 0; k < count; ++k) {
        if (turned && turned->input == k) continue;
        const Operand& x = operands[k];
        pass_strided(launch, fmt::format("x{}", k), x, x.rank());
        loads[k] = fmt::format("{0}(X{1}_TYPE, a->x{1}, X{1}_AT(i))", repeats_along_rows(x) ? "REPEATED" : "VECTOR", k);
    }
    return launch.define("INTEGERS", integers).define("EXPRESSION", expression.code(loads));
}

}  // namespace quern::detail
