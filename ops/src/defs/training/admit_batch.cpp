#include <algorithm>
#include <array>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_admission(Inference& call) {
    const auto is_one = [](const TensorType& x, Type type) { return x.type == type && x.count() == 1; };
    const auto& inputs = call.inputs;
    if (inputs.size() <= Admission::first_gradient || !is_one(inputs[0], i64))
        throw GraphError("it needs a count of batches, a loss, a learning rate and gradients");
    for (const auto& [name, x] : {std::pair{"loss", inputs[1]}, {"learning rate", inputs[2]}})
        if (!is_one(x, f32)) fail<GraphError>("the {} is {}, but must be one f32 value", name, x.to_string());
    for (const TensorType& gradient : std::span(inputs).subspan(Admission::first_gradient))
        if (gradient.type != f32 || !gradient.count().is_constant())
            fail<GraphError>("a gradient is {}, but must be f32 of a fixed size", gradient.to_string());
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

}  // namespace

std::string Admission::refusal(std::string_view number, std::string_view batch) {
    return fmt::format("the {} is not finite in batch {}, so the parameters stay as they were", number, batch);
}

OpDefinition define_admit_batch() {
    return {.name = "admit_batch",
            .infer = infer_admission,
            .reference = reference_admission,
            .access = dense_only,
            .updated_inputs = 1,
            .internal = true};
}

}  // namespace quern::detail
