#include <algorithm>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

std::vector<TensorType> infer_cross_entropy(Inference& call) {
    expect_inputs(call, 2);
    const TensorType &logits = call.inputs[0], &targets = call.inputs[1];
    expect_float("the tensor of logits", logits, 1);
    call.require(1, logits.shape.back(), "the logits are " + logits.to_string() + ", which has no classes");
    const Shape rows(logits.shape.begin(), logits.shape.end() - 1);
    if (!is_float(targets.type)) expect_indices("the classes", targets);
    if (targets.shape != (is_float(targets.type) ? logits.shape : rows))
        fail<GraphError>("the targets are {}, but logits of {} need probabilities of that shape or classes of {}",
                         targets, logits, describe(i32, rows));
    return {{f32, rows}};
}

void reference_cross_entropy(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    const HostArray &logits = inputs[0], &targets = inputs[1];
    const std::int64_t classes = logits.shape.back();
    for (std::int64_t row = 0; row < std::ssize(outputs[0].values); ++row) {
        const auto scores = std::span(logits.values).subspan(row * classes, classes);
        const double peak = std::ranges::max(scores);
        double total = 0;
        for (const double score : scores) total += std::exp(score - peak);
        const auto surprise = [&](std::int64_t at) { return std::log(total) - (scores[at] - peak); };

        double& loss = outputs[0].values[row];
        if (is_integer(targets.type)) {
            const auto target = static_cast<std::int64_t>(targets.values[row]);
            if (target < 0 || target >= classes)
                fail<ArgumentError>("the class {} is outside the logits {}", target,
                                    describe(logits.type, logits.shape));
            loss = surprise(target);
            continue;
        }
        for (std::int64_t at = 0; at < classes; ++at)
            if (const double share = targets.values[row * classes + at]; share != 0) loss += share * surprise(at);
    }
}

Value cross_entropy_gradient(const Backward& call, std::size_t input) {
    const Value logits = as_type(call.inputs[0], f32), &targets = call.inputs[1];
    const Value g = with_unit_axis(call.gradients[0], -1);
    if (input == 1) {
        const Value shifted = logits - max(logits, {.keep_axis = true});
        return (log(sum(exp(shifted), {.keep_axis = true})) - shifted) * g;
    }
    if (is_float(targets.type()))
        return (softmax(logits) * sum(as_type(targets, f32), {.keep_axis = true}) - targets) * g;

    const Value classes = arange(logits.builder(), logits.size(-1)), chosen = with_unit_axis(targets, -1);
    // Floats tell this many classes apart, and compared as floats they need no launch of their own.
    if (logits.size(-1).max() <= 1 << 24)
        return map_of(Expression("$0 $1 $2 equal sub $3 mul"), {softmax(logits), classes, chosen, g});
    return (softmax(logits) - as_type(equal(classes, chosen), f32)) * g;
}

}  // namespace

void detail::add_cross_entropy(OpRegistry& registry) {
    registry.add({.name = "cross_entropy",
                  .infer = infer_cross_entropy,
                  .reference = reference_cross_entropy,
                  .flops = [](const Call& call) { return count_of(call.inputs[0].shape); },
                  .gradient = for_each_input(cross_entropy_gradient)});
}

Value cross_entropy(const Value& logits, const Value& targets, const CrossEntropyOptions& options, Location where) {
    Value losses = apply("cross_entropy", {logits, targets}, {}, where);
    if (options.reduction == LossReduction::none) return losses;
    return (options.reduction == LossReduction::mean ? mean : sum)(losses, {.axis = all_axes}, where);
}

}  // namespace quern
