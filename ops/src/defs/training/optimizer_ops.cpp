#include "ops/src/defs/training/optimizer_ops.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/src/core/definition.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_admission(Inference& call) {
    const auto is_one = [](const TensorType& x, Type type) { return x.type == type && x.count() == 1; };
    const auto& inputs = call.inputs;
    if (inputs.size() <= Admission::first_gradient || !is_one(inputs[0], i64))
        throw GraphError("it needs a count of batches, a loss, a learning rate and gradients");
    for (const auto& [name, x] : {std::pair{"loss", inputs[1]}, {"learning rate", inputs[2]}})
        if (!is_one(x, f32)) fail<GraphError>("the {} is {}, but must be one f32 value", name, x);
    for (const TensorType& gradient : std::span(inputs).subspan(Admission::first_gradient))
        if (gradient.type != f32 || !gradient.count().is_constant())
            fail<GraphError>("a gradient is {}, but must be f32 of a fixed size", gradient);
    if (call.attributes.as<Admission>().batches_per_step < 1) throw GraphError("a step needs 1 or more batches");
    return {inputs[0], {f32, {StepFactor::count}}, {f32, {}}};
}

void reference_admission(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    const auto [batches_per_step, max_norm] = attributes.as<Admission>();
    const auto batch = static_cast<std::int64_t>(in[0].values[0]) + 1;
    double squares = 0;
    for (const HostArray& gradient : std::span(in).subspan(Admission::first_gradient))
        for (const double value : gradient.values) squares += value * value;
    const double share = 1.0 / static_cast<double>((batch - 1) % batches_per_step + 1);
    const double norm = std::sqrt(squares) * share, rate = in[2].values[0];
    const std::array numbers{in[1].values[0], norm, rate};
    for (std::size_t i = 0; i < numbers.size(); ++i)
        if (!std::isfinite(numbers[i]))
            throw NumericError(Admission::refusal(Admission::checked[i], std::to_string(batch)));

    const std::int64_t step = batch % batches_per_step == 0 ? batch / batches_per_step : 0;
    out[0].values = {static_cast<double>(batch)};
    out[1].values = {share * std::min(1.0, max_norm / (norm + 1e-6)), rate, static_cast<double>(step), 0};
    out[2].values = {norm};
}

/// The updates are SGD and AdamW, with PyTorch's formulas.
std::vector<TensorType> infer_update(Inference& call, std::size_t moments) {
    expect_inputs(call, moments + 3);
    const TensorType parameter{f32, call.inputs[0].shape};
    for (const TensorType& x : std::span(call.inputs).first(moments + 2))
        if (x != parameter)
            fail<GraphError>("the parameter, its moments and its gradient must all be {}, not {}", parameter, x);
    if (call.inputs.back() != TensorType{f32, {StepFactor::count}})
        fail<GraphError>("{} does not hold the factors of a step", call.inputs.back());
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

std::string Admission::refusal(std::string_view number, std::string_view batch) {
    return fmt::format("the {} is not finite in batch {}, so the parameters stay as they were", number, batch);
}

void add_optimizer_ops(OpRegistry& registry) {
    registry.add({.name = "admit_batch",
                  .infer = infer_admission,
                  .reference = reference_admission,
                  .access = dense_only,
                  .updated_inputs = 1,
                  .traits = OpTraits{.internal = true}});
    for (std::size_t moments = 0; moments < std::size(update_ops); ++moments)
        registry.add({.name = update_ops[moments],
                      .infer = [moments](Inference& call) { return infer_update(call, moments); },
                      .reference = reference_update,
                      .access = dense_only,
                      .updated_inputs = moments + 1,
                      .traits = OpTraits{.internal = true}});
}

}  // namespace quern::detail
