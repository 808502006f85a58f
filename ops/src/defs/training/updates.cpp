// SGD and AdamW, with PyTorch's formulas.
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_update(Inference& call, std::size_t moments) {
    expect_inputs(call, moments + 3);
    const TensorType parameter{f32, call.inputs[0].shape};
    for (const TensorType& x : std::span(call.inputs).first(moments + 2))
        if (x != parameter)
            fail<GraphError>("the parameter, its moments and its gradient must all be {}, not {}",
                             parameter.to_string(), x.to_string());
    if (call.inputs.back() != TensorType{f32, {StepFactor::count}})
        fail<GraphError>("{} does not hold the factors of a step", call.inputs.back().to_string());
    return {moments + 1, parameter};
}

void reference_update(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    const auto rule = attributes.as<UpdateRule>();
    const std::size_t moments = out.size() - 1;
    const std::vector<double>&gradients = in[moments + 1].values, &factors = in.back().values;
    const double rate = factors[StepFactor::rate], step = factors[StepFactor::step];
    for (std::size_t i = 0; i <= moments; ++i) out[i].values = in[i].values;
    if (step == 0) return;

    for (std::size_t i = 0; i < gradients.size(); ++i) {
        double &parameter = out[0].values[i], direction = gradients[i] * factors[StepFactor::gradient_scale];
        if (moments == 2) {
            double &mean = out[1].values[i], &square = out[2].values[i];
            mean = std::lerp(direction, mean, rule.beta1);
            square = std::lerp(direction * direction, square, rule.beta2);
            direction = mean / (1 - std::pow(rule.beta1, step)) /
                        (std::sqrt(square / (1 - std::pow(rule.beta2, step))) + rule.eps);
        }
        direction += rule.weight_decay * parameter;
        if (moments == 1) {
            double& velocity = out[1].values[i];
            velocity = velocity * rule.momentum + direction;
            direction = rule.nesterov ? direction + rule.momentum * velocity : velocity;
        }
        parameter -= rate * direction;
    }
}

}  // namespace

OpDefinition define_update(std::size_t moments) {
    return {.name = update_ops[moments],
            .infer = [moments](Inference& call) { return infer_update(call, moments); },
            .reference = reference_update,
            .access = dense_only,
            .updated_inputs = moments + 1,
            .internal = true};
}

}  // namespace quern::detail
