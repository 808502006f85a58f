#include "ops/src/defs/recurrent/delta_net.hpp"

#include <cmath>
#include <numeric>

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/defs/recurrent/conv_delta_step.hpp"
#include "quern/ops.hpp"

namespace quern {
namespace detail {
namespace delta_net {
namespace {

void check_operands(const DeltaNetInputs<TensorType>& in, const TensorType& state) {
    for (const auto& [role, x] : {std::pair{"v", in.v}, {"k", in.k}}) {
        expect_float(role, *x);
        if (x->rank() != 4 || !x->shape[3].is_constant() || x->shape[3] == 0)
            fail<GraphError>("{} is {}, but must be [sequences, tokens, heads, width], of a fixed width", role, *x);
    }
    const Shape &v = in.v->shape, &k = in.k->shape;
    if (k[2] != v[2] && (k[2].min() < 1 || v[2] / k[2] * k[2] != v[2]))
        fail<GraphError>("the heads of {} do not fall into {} equal groups", *in.v, k[2]);
    const auto expect = [&](const char* role, const TensorType& x, const Shape& shape) {
        expect_float(role, x);
        if (x.shape != shape)
            fail<GraphError>("v is {} and k is {}, so {} must be {}, not {}", *in.v, *in.k, role,
                             describe(x.type, shape), x);
    };
    expect("k", *in.k, {v[0], v[1], k[2], k[3]});
    expect("q", *in.q, k);
    expect("the gate", *in.gate, {v[0], v[1], v[2]});
    expect("beta", *in.beta, {v[0], v[1], v[2]});
    expect("the state", state, {v[0], v[2], k[3], v[3]});
}

std::vector<TensorType> infer(Inference& call) {
    const DeltaStepAttributes form{call.attributes.as<DeltaNetAttributes>()};
    const auto in = expect_named_inputs<DeltaNetInputs>(form, call);
    if (std::isnan(form.eps) || form.eps < 0) fail<GraphError>("eps is {}, but must be zero or more", form.eps);
    check_operands(in, *in.state);
    return {*in.v, *in.state};
}

std::vector<double> head_of(const HostArray& x, std::int64_t row, const DeltaNetAttributes& form) {
    const auto first = x.values.begin() + row * x.shape[3];
    std::vector<double> head(first, first + x.shape[3]);
    const double length = std::sqrt(std::inner_product(head.begin(), head.end(), head.begin(), double{form.eps}));
    if (form.normed)
        for (double& value : head) value /= length;
    return head;
}

void reference(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const DeltaStepAttributes form{attributes.as<DeltaNetAttributes>()};
    const auto in = named_inputs<DeltaNetInputs>(form, inputs);
    const std::int64_t tokens = in.v->shape[1], heads = in.v->shape[2], columns = in.v->shape[3];
    const std::int64_t key_heads = in.k->shape[2], rows = in.k->shape[3];
    outputs[1].values = in.state->values;
    for (std::int64_t at = 0; at < std::ssize(in.gate->values); ++at) {
        const std::int64_t token = at / heads, head = at % heads;
        const std::int64_t shared = token * key_heads + (form.in_turns ? head % key_heads : head / (heads / key_heads));
        const std::vector<double> k = head_of(*in.k, shared, form), q = head_of(*in.q, shared, form);
        const double decay = std::exp(in.gate->values[at]);
        const auto state = std::span(outputs[1].values).subspan((token / tokens * heads + head) * rows * columns);
        for (std::int64_t column = 0; column < columns; ++column) {
            double recalled = 0, answer = 0;
            for (std::int64_t row = 0; row < rows; ++row) recalled += k[row] * (state[row * columns + column] *= decay);
            const double change = in.beta->values[at] * (in.v->values[at * columns + column] - recalled);
            for (std::int64_t row = 0; row < rows; ++row)
                answer += q[row] * (state[row * columns + column] += k[row] * change);
            outputs[0].values[at * columns + column] = form.scale * answer;
        }
    }
}

std::vector<TensorType> infer_step(Inference& call) {
    const auto in = expect_named_inputs<DeltaNetInputs>(call.attributes.as<DeltaStepAttributes>(), call);
    TensorType row = *in.state;
    row.shape.at(0) = in.from->count();
    check_operands(in, row);
    return {*in.state, in.z != nullptr ? *in.z : *in.v};
}

std::vector<Value> decompose_step(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto form = attributes.as<DeltaStepAttributes>();
    const auto in = named_inputs<DeltaNetInputs>(form, inputs);
    const std::vector plain{get_rows(*in.state, *in.from), *in.v, *in.k, *in.q, *in.gate, *in.beta};
    const auto results = in.v->builder().apply("gated_delta_net", plain, Attributes::from<DeltaNetAttributes>(form),
                                               Location::current());
    const Value table = set_rows(*in.state, *in.to, results[1]);
    if (!form.gated) return {table, results[0]};
    const Value normed = rms_norm(results[0], {.eps = form.output_eps}) * *in.gain;
    return {table, swiglu(*in.z, reshape(normed, in.z->shape()))};
}

Size flops(const Call& call) { return 7 * count_of(call.inputs[1].shape) * call.inputs[2].shape[3]; }

Access access(const Attributes& /*attributes*/, std::size_t input) {
    return input >= 1 && input <= 5 ? Access::rows : Access::dense;
}

}  // namespace
}  // namespace delta_net

void add_delta_net(OpRegistry& registry) {
    registry.add({.name = "gated_delta_net",
                  .infer = delta_net::infer,
                  .reference = delta_net::reference,
                  .access = delta_net::access,
                  .flops = delta_net::flops,
                  .traits = OpTraits{.tokens = [](const auto& inputs) { return inputs[1].shape[1]; }}});
    registry.add({.name = "delta_net_step",
                  .infer = delta_net::infer_step,
                  .reference = reference_of(delta_net::decompose_step),
                  .access = delta_net::access,
                  .updated_inputs = 1,
                  .flops = delta_net::flops,
                  .traits = OpTraits{.decomposition = delta_net::decompose_step, .internal = true}});
    registry.add(define_conv_delta_step());
}

}  // namespace detail

Recurrence gated_delta_net(const Value& q, const Value& k, const Value& v, const Value& gate, const Value& beta,
                           const Value& state, const GatedDeltaNetOptions& options, Location where) {
    const auto width = static_cast<float>(k.rank() == 0 ? 1 : k.shape().back().max());
    const detail::DeltaNetAttributes form{.scale = options.scale.value_or(1 / std::sqrt(width)),
                                          .normed = options.norm_eps.has_value(),
                                          .eps = options.norm_eps.value_or(0),
                                          .in_turns = options.heads_in_turns};
    const auto outputs =
        v.builder().apply("gated_delta_net", {state, v, k, q, gate, beta}, Attributes::from(form), where);
    return {outputs[0], outputs[1]};
}

}  // namespace quern
