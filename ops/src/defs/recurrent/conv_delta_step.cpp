#include "ops/src/defs/recurrent/conv_delta_step.hpp"

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_conv_delta(Inference& call) {
    const auto form = call.attributes.as<ConvDeltaAttributes>();
    const auto in = expect_named_inputs<ConvDeltaInputs>(form, call);
    const Shape& state = in.state->shape;
    if (state.size() != 4) fail<GraphError>("the states are {}, but must have four axes", *in.state);
    const Size channels = 2 * form.key_heads * state[2] + state[1] * state[3];
    expect_type("x", *in.x, {f32, {1, 1, channels}});
    return {*in.past, *in.state, form.gated ? *in.z : TensorType{f32, {1, 1, state[1], state[3]}}};
}

std::vector<Value> decompose_conv_delta(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto form = attributes.as<ConvDeltaAttributes>();
    const auto in = named_inputs<ConvDeltaInputs>(form, inputs);
    const auto parts_of = [](std::string_view op, const Attributes& own, const std::vector<Value>& operands) {
        return OpRegistry::standard()[op].traits->decomposition(own, operands);
    };
    const std::vector<Value> conv =
        parts_of("ssm_conv_step", Attributes::from(form.conv), {*in.past, *in.x, *in.w, *in.from, *in.to});
    const auto heads_from = [&](int first, const Size& heads, const Size& width) {
        return reshape(slice(conv[1], 2, first, first + heads * width), {1, 1, heads, width});
    };
    const Value q = heads_from(form.q_first, form.key_heads, in.state->size(2)),
                k = heads_from(form.k_first, form.key_heads, in.state->size(2)),
                v = heads_from(form.v_first, in.state->size(1), in.state->size(3));
    const DeltaStepAttributes& net = form;
    const DeltaNetInputs<Value> of_net{in.state, &v, &k, &q, in.gate, in.beta, in.from, in.to, in.gain, in.z};
    const std::vector<Value> delta = parts_of("delta_net_step", Attributes::from(net), listed_inputs(net, of_net));
    return {conv[0], delta[0], delta[1]};
}

Size conv_delta_flops(const Call& call) {
    const auto in = named_inputs<ConvDeltaInputs>(call.attributes.as<ConvDeltaAttributes>(), call.inputs);
    return 2 * in.w->count() + 7 * count_of(std::span(in.state->shape).subspan(1));
}

}  // namespace

OpDefinition define_conv_delta_step() {
    return {.name = "conv_delta_step",
            .infer = infer_conv_delta,
            .reference = reference_of(decompose_conv_delta),
            .access = dense_only,
            .updated_inputs = 2,
            .flops = conv_delta_flops,
            .traits = OpTraits{.decomposition = decompose_conv_delta, .internal = true}};
}

}  // namespace quern::detail
