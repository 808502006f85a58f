// pad and roll, which both shift a tensor within its result.
#include <algorithm>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/host_positions.hpp"
#include "ops/src/defs/copies/views.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/cpu/runs.hpp"
#include "quern/ops/copies.hpp"

namespace quern {
namespace detail {
namespace shifting {
namespace {

/// What lies outside x. The numbers are those of kernels/lib/shifted.cl.
enum class Outside : std::uint8_t { constant, reflect, wrap };

/// Of pad and roll, with an entry for each axis. A roll's `before` is its shift, brought into [0, size).
struct ShiftAttributes {
    Outside outside = Outside::constant;
    Shape before{}, after{};
    Literal value{};
    void fields(auto visit) {
        visit("outside", outside), visit("before", before), visit("after", after), visit("value", value);
    }
};

std::vector<TensorType> infer_shift(Inference& call) {
    expect_inputs(call, 1);
    const auto [outside, before, after, value] = call.attributes.as<ShiftAttributes>();
    const TensorType& x = call.inputs[0];
    expect_plain("x", x, 1);
    expect_enumerator("outside", outside, Outside::wrap);
    expect_number_of(x.type, value);
    if (before.size() != x.shape.size() || after.size() != x.shape.size())
        fail<GraphError>("{} does not have {} axes", x.to_string(), before.size());
    TensorType y = x;
    for (int axis = 0; axis < x.rank() && outside == Outside::wrap; ++axis) {
        const auto message =
            fmt::format("a shift of {} is outside axis {} of {}", before[axis].to_string(), axis, x.to_string());
        call.require(0, before[axis], message);
        call.require(before[axis], x.shape[axis], message);
    }
    for (int axis = 0; axis < x.rank() && outside != Outside::wrap; ++axis)
        for (const Size& side : {before[axis], after[axis]}) {
            const auto padding = fmt::format("a padding of {} on axis {} of {}", side.to_string(), axis, x.to_string());
            call.require(0, side, padding + " is negative");
            if (outside == Outside::reflect && side != 0)
                call.require(side + 1, x.shape[axis], padding + " is too long to reflect");
            y.shape[axis] = y.shape[axis] + side;
        }
    return {y};
}

void reference_shift(const Attributes& attributes, const std::vector<HostArray>& inputs,
                     std::vector<HostArray>& outputs) {
    const auto form = attributes.as<ShiftAttributes>();
    const HostArray& x = inputs[0];
    for_each_position(outputs[0].shape, [&](std::int64_t index, Extents& position) {
        bool inside = true;
        for (std::size_t axis = 0; axis < position.size(); ++axis) {
            const std::int64_t size = x.shape[axis];
            std::int64_t& at = position[axis] -= form.before[axis].value();
            if (form.outside == Outside::reflect) at = size - 1 - std::abs(size - 1 - std::abs(at));
            if (form.outside == Outside::wrap) at = (at + size) % size;
            inside = inside && at >= 0 && at < size;
        }
        set_literal_at(outputs[0], index, inside ? literal_at(x, index_at(x.shape, position)) : form.value);
    });
}

struct ShiftedAxis {
    Size size, extent, before, stride;
    bool is_untouched() const { return before == 0 && size == extent; }
};

/// Innermost first, with untouched neighbours joined where one stride serves both.
std::vector<ShiftedAxis> shifted_axes(const Operand& x, const Operand& y, const Shape& before) {
    std::vector<ShiftedAxis> axes;
    for (int number = x.rank() - 1; number >= 0; --number) {
        const ShiftedAxis axis{y.shape[number], x.shape[number], before[number], x.strides[number]};
        if (!axes.empty() && axis.is_untouched() && axes.back().is_untouched() &&
            axis.stride == axes.back().stride * axes.back().size)
            axes.back().size = axes.back().extent = axes.back().size * axis.size;
        else
            axes.push_back(axis);
    }
    return axes;
}

/// A launch that walks so many rows of the innermost axis.
Launch shift_launch(const Call& call, Outside outside, const ShiftedAxis& inner, const Size& rows) {
    const Operand y = dense_operand({call.outputs[0].type, {rows, inner.size}}, call.outputs[0].address);
    if (inner.stride == 1 && suits_cpu_runs(call.device, y))
        return cpu_fill_launch(call.device, "cpu/shift.cl", "shift_runs", y);

    const bool reverses = outside == Outside::reflect && !inner.is_untouched();
    std::int64_t lanes = reverses ? 1 : row_lanes(call.device, call.inputs, call.outputs);
    while (!inner.before.is_multiple_of(lanes)) lanes /= 2;
    constexpr std::int64_t steps = 4;
    const Size slots = ceil_div(inner.size, lanes * steps);
    Launch launch = spread(call.device, "generic/copies/shift.cl", "shift", rows * slots, lanes * steps);
    pass_tensor(launch, "y", y);
    return launch.define("LANES", lanes).define("STEPS", steps).pass("slots", slots);
}

std::vector<Launch> dispatch_shift(const Call& call, Workspace& /*workspace*/) {
    const auto form = call.attributes.as<ShiftAttributes>();
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    const std::vector<ShiftedAxis> axes = shifted_axes(x, y, form.before);
    Size rows = 1;
    std::string outer_axes;
    for (std::size_t k = 1; k < axes.size(); ++k) {
        rows = rows * axes[k].size;
        outer_axes += fmt::format("{}({}) ", k + 1 == axes.size() ? "OUTERMOST" : "AXIS", k);
    }
    Launch launch = shift_launch(call, form.outside, axes[0], rows);
    for (std::size_t k = 0; k < axes.size(); ++k)
        launch.pass(fmt::format("size{}", k), axes[k].size)
            .pass(fmt::format("extent{}", k), axes[k].extent)
            .pass(fmt::format("before{}", k), axes[k].before)
            .pass(fmt::format("stride{}", k), axes[k].stride);
    pass_tensor(launch, "x", x);
    return {launch.define("INTEGERS", is_integer(x.type))
                .define("MODE", static_cast<int>(form.outside))
                .define("OUTER_AXES", outer_axes)
                .define("Position", count_of(y.shape).max() < 1 << 30 ? "int" : "long")
                .define("FILLER", number_code(form.value))};
}

/// Cuts the mirror images from one axis, and adds each to the positions that it shows.
Value fold_mirrors(const Value& g, int axis, const Size& before, const Size& after) {
    const Size end = g.size(axis) - after;
    Value inside = slice(g, axis, before, end);
    if (before != 0) inside = add_slice(inside, axis, 1, flip(slice(g, axis, 0, before), axis));
    if (after != 0)
        inside = add_slice(inside, axis, end - before - 1 - after, flip(slice(g, axis, end, end + after), axis));
    return inside;
}

Gradients shift_gradient(const Backward& call) {
    const auto form = call.attributes.as<ShiftAttributes>();
    Value g = call.gradients[0];
    if (form.outside == Outside::constant) return {block_at(g, form.before, call.inputs[0].shape())};
    for (int axis = 0; axis < g.rank(); ++axis) {
        if (form.before[axis] == 0 && form.after[axis] == 0) continue;
        g = form.outside == Outside::wrap ? roll(g, {0 - form.before[axis]}, {axis})
                                          : fold_mirrors(g, axis, form.before[axis], form.after[axis]);
    }
    return {g};
}

}  // namespace
}  // namespace shifting

void add_shifts(OpRegistry& registry) {
    for (const char* name : {"pad", "roll"})
        registry.add({.name = name,
                      .infer = shifting::infer_shift,
                      .reference = shifting::reference_shift,
                      .variants = {{Family::generic, "shift", shifting::dispatch_shift}},
                      .gradient = shifting::shift_gradient});
}

}  // namespace detail

using namespace detail;

Value pad(const Value& x, const std::vector<Padding>& sides, const PadOptions& options, Location where) {
    using shifting::Outside;
    const Shape untouched(std::max<std::int64_t>(x.rank() - std::ssize(sides), 0), 0);
    shifting::ShiftAttributes form{options.mode == PadMode::reflect ? Outside::reflect : Outside::constant, untouched,
                                   untouched, options.value};
    for (const auto& [before, after] : sides) form.before.push_back(before), form.after.push_back(after);
    return apply("pad", {x}, Attributes::from(form), where);
}

Value roll(const Value& x, const Shape& shifts, const std::vector<int>& axes, Location where) {
    if (shifts.size() != axes.size())
        reject("roll", fmt::format("there are {} shifts for {} axes", shifts.size(), axes.size()), where);
    shifting::ShiftAttributes form{shifting::Outside::wrap, Shape(x.rank(), 0), Shape(x.rank(), 0)};
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const int axis = axis_of("roll", x, axes[i], where);
        const Size shift = form.before[axis] + shifts[i], size = at_least_one(x.shape()[axis]);
        form.before[axis] = shift - shift / size * size;
    }
    return apply("roll", {x}, Attributes::from(form), where);
}

}  // namespace quern
