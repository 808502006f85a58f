// Attention's gradient, in memory that is linear in the sequence.
#include "ops/src/core/definition.hpp"
#include "ops/src/defs/attention/attention.hpp"

namespace quern::detail {
namespace {

using BackwardForm = AttentionGradientAttributes;

std::vector<TensorType> infer_backward(Inference& call) {
    const auto form = call.attributes.as<BackwardForm>();
    const auto first = static_cast<std::ptrdiff_t>(form.gradient_input());
    expect_inputs(call, first + 2 + form.head_vectors());
    Inference forward{call.attributes, call.inputs};
    forward.inputs.erase(forward.inputs.begin() + first, forward.inputs.begin() + first + 2);
    TensorType y = OpRegistry::standard()["attention"].infer(forward)[0];
    expect_float("k", call.inputs[1]);
    expect_float("v", call.inputs[2]);
    expect_type("the gradient", call.inputs[first], y);
    y.shape.pop_back();
    expect_type("the tensor of deltas", call.inputs[first + 1], y);
    if (form.wants_mask && !form.masked) throw GraphError("there is no mask");

    std::vector<TensorType> outputs{
        {f32, call.inputs[0].shape}, {f32, call.inputs[1].shape}, {f32, call.inputs[2].shape}, y};
    if (form.wants_mask) outputs.push_back({f32, call.inputs[3].shape});
    return outputs;
}

/// Five products are needed, where the forward pass has two.
Size backward_flops(const Call& call) { return OpRegistry::standard()["attention"].flops(call) * 5 / 2; }

}  // namespace

Gradients attention_gradient(const Backward& call) {
    const auto forward = call.attributes.as<AttentionAttributes>();
    const BackwardForm form{forward, forward.masked && call.wanted[3]};
    const Value &g = call.gradients[0], deltas = sum(g * call.outputs[0]);
    std::vector<Value> inputs = call.inputs;
    for (Value& cache : std::span(inputs).subspan(1, 2))
        if (is_quantized(cache.type())) cache = cast(cache, f32);
    inputs.insert(inputs.end() - form.head_vectors(), {g, deltas});
    const auto results = g.builder().apply("attention_gradient", inputs, Attributes::from(form));

    Gradients parts(results.begin(), results.begin() + 3);
    parts.resize(call.inputs.size());
    if (form.wants_mask) parts[3] = results[BackwardForm::dmask];
    if (form.has_sinks && call.wanted.back()) parts.back() = -(results[BackwardForm::sink_shares] * deltas);
    return parts;
}

OpDefinition define_attention_gradient() {
    const auto access = [](const Attributes& attributes, std::size_t input) {
        const std::size_t g = attributes.as<BackwardForm>().gradient_input();
        return input < 3 || input == g ? Access::strided : input > g ? Access::dense : Access::rows;
    };
    return {.name = "attention_gradient",
            .infer = infer_backward,
            .reference = reference_attention_gradient,
            .access = access,
            .flops = backward_flops,
            .traits = OpTraits{.internal = true}};
}

}  // namespace quern::detail
