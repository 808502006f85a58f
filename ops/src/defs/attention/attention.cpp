#include "ops/src/defs/attention/attention.hpp"

#include <algorithm>
#include <cmath>

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern {

using namespace detail;

namespace {

/// Kernels add a window to a position in 32 bits.
constexpr int widest_window = 1 << 30;

}  // namespace

AttentionShape::AttentionShape(const Call& call)
    : AttentionAttributes(call.attributes.as<AttentionAttributes>()),
      q(call.inputs[0]),
      k(call.inputs[1]),
      v(call.inputs[2]),
      batches(from_end(q.shape, 4)),
      queries(from_end(q.shape, 3)),
      keys(from_end(k.shape, 3)),
      heads(from_end(q.shape, 2).value()),
      key_heads(from_end(k.shape, 2).value()),
      key_width(k.shape.back().value()),
      value_width(v.shape.back().value()) {}

Size AttentionShape::keys_in_reach(const Size& tile_queries) const {
    return window == 0 ? keys : min(keys, std::int64_t{causal ? 1 : 2} * (window - 1) + tile_queries);
}

namespace {

void infer_options(const Inference& call, const AttentionAttributes& form) {
    const TensorType& q = call.inputs[0];
    const auto expect_vector = [&](std::string_view role, const TensorType& x, Type type, const Size& count) {
        if (const TensorType expected{type, {count}};
            x.shape != expected.shape || (is_float(type) ? !is_float(x.type) : x.type != type))
            fail<GraphError>("q is {}, so the {} must be {}, not {}", q, role, expected, x);
    };
    if (form.has_lengths) expect_vector("lengths", call.inputs[form.lengths_input()], i32, from_end(q.shape, 4));
    if (form.has_slopes)
        expect_vector("slopes", call.inputs[call.inputs.size() - form.head_vectors()], f32, from_end(q.shape, 2));
    if (form.has_sinks) expect_vector("sinks", call.inputs.back(), f32, from_end(q.shape, 2));
    if (form.window < 0 || form.window > widest_window) fail<GraphError>("the window cannot be {}", form.window);
    if (!std::isfinite(form.soft_cap) || form.soft_cap < 0)
        fail<GraphError>("the soft cap cannot be {}", form.soft_cap);
}

std::vector<TensorType> infer(Inference& call) {
    const auto form = call.attributes.as<AttentionAttributes>();
    expect_inputs(call, form.lengths_input() + (form.has_lengths ? 1 : 0) + form.head_vectors());
    const TensorType &q = call.inputs[0], &k = call.inputs[1], &v = call.inputs[2];
    expect_float("q", q);
    const auto demand = [&](bool holds, std::string_view rule) {
        if (!holds) fail<GraphError>("q is {}, k is {} and v is {}; {}", q, k, v, rule);
    };
    demand((q.rank() == 3 || q.rank() == 4) && k.rank() == q.rank() && v.rank() == q.rank(),
           "all must be [tokens, heads, width], or all [batch, tokens, heads, width]");
    for (const Type type : {k.type, v.type})
        demand(is_float(type) || block_size(type) == 32, "k and v must be floats or blocks of 32");
    const auto fixed = [](const Size& size) { return size.is_constant() && size.value() > 0; };
    for (const auto& x : {q, k, v})
        demand(fixed(from_end(x.shape, 1)) && fixed(from_end(x.shape, 2)),
               "heads and widths must be fixed and positive");
    demand(from_end(q.shape, 4) == from_end(k.shape, 4), "their batch axes must match");
    demand(std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()), "k and v may differ only in width");
    demand(q.shape.back() == k.shape.back(), "q and k must have the same width");
    demand(from_end(q.shape, 2).is_multiple_of(from_end(k.shape, 2).value()), "q's heads must be a multiple of k's");
    TensorType y{f32, q.shape};
    if (form.masked) {
        Shape scores = q.shape;
        std::swap(scores[q.rank() - 3], scores[q.rank() - 2]);
        scores.back() = from_end(k.shape, 3);
        expect_float("the mask", call.inputs[3]);
        expect_broadcast("the mask", call.inputs[3], scores);
    }
    infer_options(call, form);
    y.shape.back() = v.shape.back();
    return {y};
}

Size attention_flops(const Call& call) {
    const AttentionShape a(call);
    // Under a causal mask, this many queries are too early to see all the keys that the last one does.
    const Size reach = a.keys_in_reach(), lacking = reach - (a.keys - a.queries + 1);
    const Size early = a.causal ? lacking - min(lacking, 0) : 0;
    return a.batches * (2 * a.queries * reach - early * (early + 1)) * a.heads * (a.key_width + a.value_width);
}

Size attention_bytes_read(const Call& call, std::size_t input, const Size& all) {
    if (input != 1 && input != 2) return all;
    const AttentionShape a(call);
    const Operand& x = call.inputs[input];
    return size_in_bytes(x.type, a.batches * a.keys_in_reach(a.queries) * a.key_heads * x.shape.back());
}

std::vector<TensorType> infer_step(Inference& call) {
    const auto step = call.attributes.as<AttentionStepAttributes>();
    const auto in = expect_named_inputs<AttentionStepInputs>(step, call);
    call.require(step.keys, in.key_cache->shape[0], "there are more keys than the cache has rows");
    return {*in.key_cache, *in.value_cache, {f32, in.q->shape}};
}

std::vector<Value> decompose_step(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto step = attributes.as<AttentionStepAttributes>();
    const auto in = named_inputs<AttentionStepInputs>(step, inputs);
    const auto turned = [&](Value x, const Value* gain) {
        if (step.normed) x = rms_norm(x, {.eps = step.eps}) * *gain;
        return step.turned ? apply("rope", {x, *in.position, *in.frequencies}, step.rope) : x;
    };
    const Value keys = set_rows(*in.key_cache, *in.index, turned(*in.k, in.k_gain));
    const Value values = set_rows(*in.value_cache, *in.index, *in.v);
    std::vector operands{turned(*in.q, in.q_gain), slice(keys, 0, 0, step.keys), slice(values, 0, 0, step.keys)};
    if (step.has_slopes) operands.push_back(*in.slopes);
    if (step.has_sinks) operands.push_back(*in.sinks);
    return {keys, values, apply("attention", operands, AttentionAttributes{step})};
}

Size step_flops(const Call& call) {
    const auto step = call.attributes.as<AttentionStepAttributes>();
    return step.keys_in_reach() * call.outputs.back().count() * 4;
}

}  // namespace

void detail::add_attention(OpRegistry& registry) {
    registry.add({
        .name = "attention",
        .infer = infer,
        .reference = reference_attention,
        .flops = attention_flops,
        .gradient = attention_gradient,
        .traits = OpTraits{.tokens = [](const std::vector<TensorType>& inputs) { return from_end(inputs[0].shape, 3); },
                           .bytes_read = attention_bytes_read},
    });
    registry.add(define_attention_gradient());
    registry.add({
        .name = "attention_step",
        .infer = infer_step,
        .reference = reference_of(decompose_step),
        .access = dense_only,
        .updated_inputs = 2,
        .flops = step_flops,
        .traits = OpTraits{.decomposition = decompose_step, .internal = true},
    });
}

Value attention(const Value& q, const Value& k, const Value& v, const AttentionOptions& options, Location where) {
    if (options.window && *options.window < 1)
        reject(where, "attention", "a window of {} holds no key", *options.window);
    if (!std::isfinite(options.max_bias) || options.max_bias < 0)
        reject(where, "attention", "max_bias cannot be {}", options.max_bias);
    const auto size = [&](int axis) { return q.shape()[axis_of("attention", q, axis, where)].max(); };
    const AttentionAttributes attributes{{options.scale.value_or(1 / std::sqrt(static_cast<float>(size(-1)))),
                                          std::min(options.window.value_or(0), widest_window), options.soft_cap,
                                          options.max_bias > 0, options.sinks.has_value()},
                                         options.causal,
                                         options.mask.has_value(),
                                         options.lengths.has_value()};

    std::vector inputs{q, k, v};
    if (options.mask) inputs.push_back(*options.mask);
    if (options.lengths) inputs.push_back(*options.lengths);
    if (attributes.has_slopes) inputs.push_back(q.builder().constant(alibi_slopes(size(-2), options.max_bias)));
    if (options.sinks) inputs.push_back(*options.sinks);
    return apply("attention", inputs, attributes, where);
}

}  // namespace quern
