#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_weighted_sum(Inference& call) {
    TensorType y = *expect_named_inputs<WeightedSumInputs>(call.attributes.as<WeightedSumAttributes>(), call).x;
    expect_float("x", y, 2);
    y.shape.erase(y.shape.end() - 2);
    return {y};
}

std::vector<Value> decompose_weighted_sum(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto form = attributes.as<WeightedSumAttributes>();
    const auto in = named_inputs<WeightedSumInputs>(form, inputs);
    Shape of_rows = in.x->shape();
    of_rows.back() = 1;
    const Value y = sum(*in.x * reshape(form.softmaxed ? softmax(*in.weights) : *in.weights, of_rows), {.axis = -2});
    return {form.added ? y + *in.addend : y};
}

}  // namespace

void add_weighted_sum(OpRegistry& registry) {
    registry.add({.name = "weighted_sum",
                  .infer = infer_weighted_sum,
                  .reference = reference_of(decompose_weighted_sum),
                  .access = dense_only,
                  .traits = OpTraits{.decomposition = decompose_weighted_sum, .internal = true}});
}

}  // namespace quern::detail
