// sum, mean, max, argmax, count_equal and cumsum.
#include "ops/src/defs/reductions/reductions.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

std::vector<TensorType> infer_sums(Inference& call) {
    const TensorType& x = only_input(call);
    expect_plain("x", x);
    expect_axis(x, call.attributes.as<AxisAttributes>().axis);
    return {{is_integer(x.type) ? i64 : x.type, x.shape}};
}

TensorType infer_fold(Fold fold, Inference& call) {
    TensorType y = infer_sums(call)[0];
    const TensorType& x = call.inputs[0];
    const int axis = call.attributes.as<AxisAttributes>().axis;
    if (fold == Fold::mean) expect_float("x", x);
    if (fold == Fold::argmax) expect_sortable(call, axis);
    if (fold == Fold::max || fold == Fold::argmax) {
        call.require(1, x.shape[axis], fmt::format("axis {} of {} is empty", axis, x.to_string()));
        y.type = fold == Fold::max ? x.type : i32;
    }
    y.shape.erase(y.shape.begin() + axis);
    return y;
}

/// Calls `visit(number, values, index of the first in x, step)` for each line of x along the axis.
template <class Visit>
void for_each_line(const HostArray& x, int axis, Visit visit) {
    const std::int64_t outer = count_of(Extents(x.shape.begin(), x.shape.begin() + axis));
    const std::int64_t inner = count_of(Extents(x.shape.begin() + axis + 1, x.shape.end()));
    std::vector<double> values(x.shape[axis]);
    for (std::int64_t line = 0; line < outer * inner; ++line) {
        const std::int64_t first = line / inner * inner * x.shape[axis] + line % inner;
        for (std::int64_t at = first; double& value : values) value = x.values[at], at += inner;
        visit(line, values, first, inner);
    }
}

double fold_on_host(Fold fold, const std::vector<double>& values) {
    if (fold == Fold::sum || fold == Fold::mean)
        return std::accumulate(values.begin(), values.end(), 0.0) /
               (fold == Fold::mean ? static_cast<double>(values.size()) : 1);
    const auto greatest = std::ranges::max_element(values, sorts_before);
    return fold == Fold::max ? *greatest : static_cast<double>(greatest - values.begin());
}

Gradients fold_gradient(Fold fold, const Backward& call) {
    const int axis = call.attributes.as<AxisAttributes>().axis;
    const Value &x = call.inputs[0], &g = call.gradients[0];
    if (fold == Fold::max) {
        // Equal greatest values share the gradient.
        const Value greatest = as_type(equal(x, with_unit_axis(call.outputs[0], axis)), f32);
        return {greatest * with_unit_axis(g / sum(greatest, {.axis = axis}), axis)};
    }
    const Value each = fold == Fold::mean ? g / as_term(x.builder(), x.size(axis)) : g;
    return {expand(with_unit_axis(each, axis), x.shape())};
}

Gradients cumsum_gradient(const Backward& call) {
    const int axis = call.attributes.as<AxisAttributes>().axis;
    return {flip(cumsum(flip(call.gradients[0], axis), {.axis = axis}), axis)};
}

OpDefinition define_fold(std::string name, Fold fold) {
    OpDefinition op{
        .name = std::move(name),
        .infer = [=](Inference& call) { return std::vector{infer_fold(fold, call)}; },
        .reference =
            [=](const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
                for_each_line(inputs[0], attributes.as<AxisAttributes>().axis,
                              [&](std::int64_t line, const std::vector<double>& values, std::int64_t, std::int64_t) {
                                  outputs[0].values[line] = fold_on_host(fold, values);
                              });
            },
        .access = any_strides,
        .flops = [](const Call& call) { return count_of(call.inputs[0].shape); },
    };
    if (fold != Fold::argmax) op.gradient = [=](const Backward& call) { return fold_gradient(fold, call); };
    return op;
}

void reference_cumsum(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    for_each_line(inputs[0], attributes.as<AxisAttributes>().axis,
                  [&](std::int64_t, const std::vector<double>& values, std::int64_t at, std::int64_t step) {
                      for (double sum = 0; const double value : values)
                          outputs[0].values[at] = sum += value, at += step;
                  });
}

Value fold_axis(std::string_view op, const Value& x, const ReduceOptions& options, const Location& where) {
    if (options.axis == all_axes) {
        const Value y = fold_axis(op, reshape(x, {count_of(x.shape())}, where), {}, where);
        return options.keep_axis ? reshape(y, Shape(x.rank(), 1), where) : y;
    }
    const int axis = axis_of(op, x, options.axis, where);
    const Value y = apply(op, {x}, AxisAttributes{axis}, where);
    Shape kept = x.shape();
    kept[axis] = 1;
    return options.keep_axis ? reshape(y, kept, where) : y;
}

}  // namespace

void detail::add_reductions(OpRegistry& registry) {
    registry.add(define_fold("sum", Fold::sum));
    registry.add(define_fold("mean", Fold::mean));
    registry.add(define_fold("max", Fold::max));
    registry.add(define_fold("argmax", Fold::argmax));
    registry.add({.name = "cumsum",
                  .infer = infer_sums,
                  .reference = reference_cumsum,
                  .access = dense_only,
                  .gradient = cumsum_gradient});
}

Value sum(const Value& x, const ReduceOptions& options, Location where) { return fold_axis("sum", x, options, where); }

Value mean(const Value& x, const ReduceOptions& options, Location where) {
    return fold_axis("mean", x, options, where);
}

Value max(const Value& x, const ReduceOptions& options, Location where) { return fold_axis("max", x, options, where); }

Value argmax(const Value& x, const ReduceOptions& options, Location where) {
    return fold_axis("argmax", x, options, where);
}

Value count_equal(const Value& a, const Value& b, const ReduceOptions& options, Location where) {
    // `equal` checks the operands, but is left unused: bytes take less memory, and are counted exactly.
    const Value same = quern::equal(a, b, where);
    if (options.axis != all_axes) axis_of("count_equal", same, options.axis, where);
    return sum(apply("map", {a, b}, MapAttributes{"$0 $1 equal", i8}, where), options, where);
}

Value cumsum(const Value& x, const CumsumOptions& options, Location where) {
    if (options.axis == all_axes) return cumsum(reshape(x, {count_of(x.shape())}, where), {}, where);
    return apply("cumsum", {x}, AxisAttributes{axis_of("cumsum", x, options.axis, where)}, where);
}

}  // namespace quern
