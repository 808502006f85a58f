// arange, full, diag and diag_mask.
#include "quern/ops/construction.hpp"

#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/host_positions.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/cpu/runs.hpp"
#include "quern/ops/views.hpp"

namespace quern {
namespace detail {
namespace construction {
namespace {

/// The first value is `first` for integers and `begin` for floats.
struct ArangeAttributes {
    Type type = i32;
    Size count{}, first{};
    double begin = 0;
    Literal step = 1;
    void fields(auto visit) {
        visit("type", type), visit("count", count), visit("first", first), visit("begin", begin), visit("step", step);
    }
};

std::vector<TensorType> infer_arange(Inference& call) {
    expect_inputs(call, 0);
    const auto [type, count, first, begin, step] = call.attributes.as<ArangeAttributes>();
    expect_number_of(is_integer(type) ? i64 : type, step);
    call.require(0, count, "the range ends before it begins");
    if (is_integer(type) && type != i64) {
        const std::int64_t limit = std::int64_t{1} << (8 * bytes_of(type, 1) - 1);
        const std::string message = fmt::format("the range does not fit into {}", name_of(type));
        for (const Size& end : {first, first + (count - 1) * step.whole().value_or(0)})
            call.require(-limit, end, message), call.require(end, limit - 1, message);
    }
    return {{type, {count}}};
}

void reference_arange(const Attributes& attributes, const std::vector<HostArray>& /*inputs*/,
                      std::vector<HostArray>& outputs) {
    const auto [type, count, first, begin, step] = attributes.as<ArangeAttributes>();
    const auto origin = static_cast<std::uint64_t>(first.value()),
               stride = static_cast<std::uint64_t>(step.whole().value_or(0));
    for (std::size_t i = 0; i < outputs[0].values.size(); ++i) {
        if (is_integer(type))
            outputs[0].set_integer(i, static_cast<std::int64_t>(origin + i * stride));
        else
            outputs[0].values[i] = begin + static_cast<double>(i) * step;
    }
}

std::vector<Launch> dispatch_arange(const Call& call, Workspace& /*workspace*/) {
    const auto [type, count, first, begin, step] = call.attributes.as<ArangeAttributes>();
    Launch launch = fill_launch(call.device, "generic/copies/arange.cl", "arange", call.outputs[0], 1, f32);
    if (is_integer(type))
        return {launch.define("INTEGERS", 1).pass("begin", first).pass("step", step.whole().value_or(0))};
    return {launch.pass_float("begin", static_cast<float>(begin)).pass_float("step", static_cast<float>(step))};
}

struct FullAttributes {
    Type type = f32;
    Shape shape{};
    Literal value{};
    void fields(auto visit) { visit("type", type), visit("shape", shape), visit("value", value); }
};

std::vector<TensorType> infer_full(Inference& call) {
    expect_inputs(call, 0);
    const auto [type, shape, value] = call.attributes.as<FullAttributes>();
    expect_number_of(type, value);
    for (const Size& size : shape) call.require(0, size, describe(type, shape) + " has a negative size");
    return {{type, shape}};
}

Expression expression_of_full(const Attributes& attributes) {
    return Expression::number(attributes.as<FullAttributes>().value);
}

void reference_full(const Attributes& attributes, const std::vector<HostArray>& /*inputs*/,
                    std::vector<HostArray>& outputs) {
    const Expression expression = expression_of_full(attributes);
    const Literal value =
        is_integer(outputs[0].type) ? Literal(expression.evaluate_integers({})) : Literal(expression.evaluate({}));
    for (std::size_t i = 0; i < outputs[0].values.size(); ++i) set_literal_at(outputs[0], i, value);
}

std::vector<Launch> dispatch_full(const Call& call, Workspace& /*workspace*/) {
    return {map_launch(call.device, expression_of_full(call.attributes), {}, call.outputs[0])};
}

/// Keeps x where low <= column - row <= high.
Launch band_launch(const Call& call, const Operand& x, const Size& low, const Size& high, const Literal& filler) {
    const Operand& y = call.outputs[0];
    const bool by_runs = suits_cpu_runs(call.device, x);
    Launch launch = by_runs ? cpu_fill_launch(call.device, "cpu/band.cl", "band_runs", y)
                            : fill_launch(call.device, "generic/copies/band.cl", "band", y,
                                          row_lanes(call.device, {&x, 1}), x.type);
    pass_strided(launch, "x", x, x.rank() - (by_runs ? 1 : 0));
    return launch.define("INTEGERS", is_integer(x.type))
        .define("FILLER", number_code(filler))
        .pass("rows", y.shape[y.rank() - 2])
        .pass("columns", y.shape.back())
        .pass("low", low)
        .pass("high", high);
}

std::vector<TensorType> infer_diag(Inference& call) {
    expect_inputs(call, 1);
    TensorType y = call.inputs[0];
    expect_plain("x", y, 1);
    y.shape.push_back(call.inputs[0].shape.back());
    return {y};
}

void reference_diag(const Attributes& /*attributes*/, const std::vector<HostArray>& inputs,
                    std::vector<HostArray>& outputs) {
    const std::int64_t size = inputs[0].shape.back();
    for (std::int64_t i = 0; i < std::ssize(inputs[0].values); ++i)
        outputs[0].values[i * size + i % size] = inputs[0].values[i];
}

std::vector<Launch> dispatch_diag(const Call& call, Workspace& /*workspace*/) {
    Operand in_every_row = call.inputs[0];
    in_every_row.shape = call.outputs[0].shape;
    in_every_row.strides.insert(in_every_row.strides.end() - 1, 0);
    return {band_launch(call, in_every_row, 0, 0, 0)};
}

Gradients diag_gradient(const Backward& call) {
    const Value& x = call.inputs[0];
    const Value diagonal = expand(arange(x.builder(), x.size(-1)), x.shape());
    return {reshape(gather(call.gradients[0], -1, with_unit_axis(diagonal, -1)), x.shape())};
}

struct DiagMaskAttributes {
    Size past{};
    Literal value{};
    void fields(auto visit) { visit("past", past), visit("value", value); }
};

std::vector<TensorType> infer_diag_mask(Inference& call) {
    expect_inputs(call, 1);
    expect_plain("x", call.inputs[0], 2);
    expect_number_of(call.inputs[0].type, call.attributes.as<DiagMaskAttributes>().value);
    return call.inputs;
}

void reference_diag_mask(const Attributes& attributes, const std::vector<HostArray>& inputs,
                         std::vector<HostArray>& outputs) {
    const auto form = attributes.as<DiagMaskAttributes>();
    for_each_position(inputs[0].shape, [&](std::int64_t index, const Extents& position) {
        const bool is_masked = position.back() > form.past.value() + position[position.size() - 2];
        set_literal_at(outputs[0], index, is_masked ? form.value : literal_at(inputs[0], index));
    });
}

std::vector<Launch> dispatch_diag_mask(const Call& call, Workspace& /*workspace*/) {
    const auto [past, value] = call.attributes.as<DiagMaskAttributes>();
    const Operand& x = call.inputs[0];
    return {band_launch(call, x, 0 - x.shape[x.rank() - 2], past, value)};
}

Gradients diag_mask_gradient(const Backward& call) {
    return {diag_mask(call.gradients[0], {.past = call.attributes.as<DiagMaskAttributes>().past, .value = 0})};
}

/// A limit or the step of a range of integers, which would lose digits if it stayed a float.
std::int64_t whole_number(const Literal& number, Type type, const Location& where) {
    const auto whole = number.whole();
    if (!whole) reject("arange", fmt::format("{} cannot hold {}", name_of(type), static_cast<double>(number)), where);
    return *whole;
}

Size whole_limit(const RangeLimit& limit, Type type, const Location& where) {
    const auto* number = std::get_if<double>(&limit);
    return number == nullptr ? std::get<Size>(limit) : whole_number(*number, type, where);
}

Value range_of_floats(Builder& graph, const RangeLimit& begin, const RangeLimit& end, double step, Type type,
                      const Location& where) {
    const auto number = [&](const RangeLimit& limit) {
        const auto* size = std::get_if<Size>(&limit);
        if (size == nullptr) return std::get<double>(limit);
        if (!size->is_constant()) reject("arange", "a symbolic limit needs whole numbers beside it", where);
        return static_cast<double>(size->value());
    };
    const auto count = Literal(std::ceil((number(end) - number(begin)) / step)).whole();
    if (!count)
        reject("arange", fmt::format("steps of {} never lead from {} to {}", step, number(begin), number(end)), where);
    const ArangeAttributes form{is_float(type) ? type : f32, *count, 0, number(begin), step};
    return as_type(graph.apply("arange", {}, Attributes::from(form), where)[0], type, where);
}

}  // namespace
}  // namespace construction

void add_construction(OpRegistry& registry) {
    using namespace construction;
    registry.add({.name = "arange",
                  .infer = infer_arange,
                  .reference = reference_arange,
                  .variants = {{Family::generic, "arange", dispatch_arange}}});
    registry.add({.name = "full",
                  .infer = infer_full,
                  .reference = reference_full,
                  .variants = {{Family::generic, "map", dispatch_full}},
                  .expression = [](const Attributes& attributes) { return expression_of_full(attributes).text(); }});
    registry.add({.name = "diag",
                  .infer = infer_diag,
                  .reference = reference_diag,
                  .variants = {{Family::generic, "band", dispatch_diag}},
                  .access = any_strides,
                  .gradient = diag_gradient});
    registry.add({.name = "diag_mask",
                  .infer = infer_diag_mask,
                  .reference = reference_diag_mask,
                  .variants = {{Family::generic, "band", dispatch_diag_mask}},
                  .gradient = diag_mask_gradient});
}

}  // namespace detail

using namespace detail;

Value arange(Builder& graph, const RangeLimit& begin, const RangeLimit& end, const ArangeOptions& options,
             Location where) {
    if (const double step = options.step; step == 0 || !std::isfinite(step))
        reject("arange", fmt::format("the step cannot be {}", step), where);
    const bool is_all_whole =
        std::holds_alternative<Size>(begin) && std::holds_alternative<Size>(end) && options.step.whole();
    const Type type = options.type.value_or(is_all_whole ? i32 : f32);
    if (!is_all_whole && !is_integer(type))
        return construction::range_of_floats(graph, begin, end, options.step, type, where);

    const Size first = construction::whole_limit(begin, type, where),
               limit = construction::whole_limit(end, type, where);
    const std::int64_t step = construction::whole_number(options.step, type, where);
    const Size count = step > 0 ? ceil_div(limit - first, step) : ceil_div(first - limit, (Size(0) - step).value());
    const construction::ArangeAttributes form{is_integer(type) ? type : i64, count, first, 0, options.step};
    return as_type(graph.apply("arange", {}, Attributes::from(form), where)[0], type, where);
}

Value arange(Builder& graph, const RangeLimit& end, const ArangeOptions& options, Location where) {
    return arange(graph, Size(0), end, options, where);
}

Value full(Builder& graph, Type type, Shape shape, Literal value, Location where) {
    return graph.apply("full", {}, Attributes::from(construction::FullAttributes{type, std::move(shape), value}),
                       where)[0];
}

Value diag(const Value& x, Location where) { return apply("diag", {x}, {}, where); }

Value diag_mask(const Value& x, const DiagMaskOptions& options, Location where) {
    return apply("diag_mask", {x}, Attributes::from(construction::DiagMaskAttributes{options.past, options.value}),
                 where);
}

}  // namespace quern
