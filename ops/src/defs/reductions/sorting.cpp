// argsort and top_k.
#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

void detail::expect_sortable(Inference& call, int axis) {
    const TensorType& x = call.inputs[0];
    if (is_quantized(x.type) || x.type == i64)
        fail<GraphError>("x is {}, but must hold floats, or integers of up to 32 bits", x);
    expect_axis(x, axis);
    call.require(x.shape[axis], std::numeric_limits<std::int32_t>::max(),
                 fmt::format("axis {} of {} is too long for i32 indices", axis, x.to_string()));
}

namespace {

TensorType infer_indices(Inference& call) {
    const TensorType& x = only_input(call);
    const Size count = call.attributes.as<SortAttributes>().count;
    expect_sortable(call, x.rank() - 1);
    const std::string message =
        fmt::format("k is {}, but must be from 0 to {}", count.to_string(), x.shape.back().to_string());
    call.require(0, count, message);
    call.require(count, x.shape.back(), message);
    TensorType y{i32, x.shape};
    y.shape.back() = count;
    return y;
}

std::vector<TensorType> infer_top_k(Inference& call) {
    const TensorType indices = infer_indices(call);
    return {indices, {call.inputs[0].type, indices.shape}};
}

void reference_sort(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const bool descending = attributes.as<SortAttributes>().descending;
    const std::size_t columns = inputs[0].shape.back(), count = outputs[0].shape.back();
    std::vector<std::size_t> order(columns);
    for (std::size_t row = 0; row * count < outputs[0].values.size(); ++row) {
        const double* values = &inputs[0].values[row * columns];
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
            return descending ? sorts_before(values[b], values[a]) : sorts_before(values[a], values[b]);
        });
        for (std::size_t i = 0; i < count; ++i) {
            outputs[0].values[row * count + i] = static_cast<double>(order[i]);
            if (outputs.size() > 1) outputs[1].values[row * count + i] = values[order[i]];
        }
    }
}

Gradients top_k_gradient(const Backward& call) {
    const Value& x = call.inputs[0];
    return {sum_rows(call.gradients[1], call.outputs[0], x.shape(), x.rank() - 1)};
}

/// The op's outputs, for an op that works on the last axis.
std::vector<Value> sort_axis(std::string_view op, const Value& x, int axis, const SortAttributes& form,
                             const Location& where) {
    const auto swapped = [&](const Value& value) {
        return axis == x.rank() - 1 ? value : transpose(value, axis, -1, where);
    };
    std::vector<Value> outputs = x.builder().apply(op, {swapped(x)}, Attributes::from(form), where);
    std::ranges::transform(outputs, outputs.begin(), swapped);
    return outputs;
}

}  // namespace

void detail::add_sorting(OpRegistry& registry) {
    registry.add({.name = "argsort",
                  .infer = [](Inference& call) { return std::vector{infer_indices(call)}; },
                  .reference = reference_sort});
    registry.add({.name = "top_k", .infer = infer_top_k, .reference = reference_sort, .gradient = top_k_gradient});
}

Value argsort(const Value& x, const ArgsortOptions& options, Location where) {
    const int axis = axis_of("argsort", x, options.axis, where);
    return sort_axis("argsort", x, axis, {options.descending, x.shape()[axis]}, where)[0];
}

TopK top_k(const Value& x, const Size& k, const TopKOptions& options, Location where) {
    const int axis = axis_of("top_k", x, options.axis, where);
    const std::vector<Value> outputs = sort_axis("top_k", x, axis, {!options.smallest, k}, where);
    return {.values = outputs[1], .indices = outputs[0]};
}

}  // namespace quern
