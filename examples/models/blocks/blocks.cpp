#include "models/blocks/blocks.hpp"

#include "models/files/weight_views.hpp"

namespace quern::llm {

Value Linear::operator()(const Value& x) const {
    Value product = mul_mat(x, x.builder().weight(matrix));
    if (factor != 1) product = scale(product, factor);
    return bias ? product + x.builder().weight(*bias) : product;
}

Linear Linear::outputs(std::int64_t first, std::int64_t count) const {
    return {part_of(matrix, first, count), bias ? std::optional(part_of(*bias, first, count)) : std::nullopt, factor};
}

Value RmsNorm::operator()(const Value& x) const { return rms_norm(x, {.eps = eps}) * x.builder().weight(gain); }

Value LayerNorm::operator()(const Value& x) const {
    const Value scaled = layer_norm(x, {.eps = eps}) * x.builder().weight(gain);
    return scaled + x.builder().weight(bias);
}

Value SelfAttention::operator()(Pass& pass, const Value& x) const {
    const auto in_heads = [&](const Value& rows) {
        return reshape(rows, {rows.size(0), rows.size(1) / head_width, head_width});
    };
    const auto normed = [](const Block& norm, const Value& heads) { return norm ? norm(heads) : heads; };
    const auto turned = [&](const Value& heads) {
        return rotation ? rope(heads, pass.still_needed(pass.positions()), *rotation) : heads;
    };
    AttentionOptions all = options;
    if (sinks) all.sinks = pass.weight(*sinks);
    const auto attend = [&](Value q) {
        if (!key) return pass.attend_again(turned(normed(query_norm, q)), all);
        Value k = in_heads((*key)(x)), v = value ? in_heads((*value)(x)) : k;
        q = normed(query_norm, q), k = normed(key_norm, k), v = normed(value_norm, v);
        q = turned(q), k = turned(k);
        return pass.attend(q, k, v, all);
    };
    const Value heads = attend(in_heads(query(x)));
    return output(pass.still_needed(gate ? heads * sigmoid((*gate)(x)) : heads));
}

Value GatedDeltaNet::operator()(Pass& pass, const Value& x) const {
    // The same in every model, whatever its norms have.
    constexpr float key_eps = 1e-6F;
    const Value fresh = pass.by_sequence(qkv(x), {sizes.channels()});
    const Value z = pass.by_sequence(gate(x), {sizes.value_heads, sizes.value_width});
    const Value decays = pass.by_sequence(softplus(step(x)) * pass.weight(rate), {sizes.value_heads});
    const Value betas = pass.by_sequence(sigmoid(beta(x)), {sizes.value_heads});

    const Value mixed = silu(pass.recur({sizes.channels(), sizes.taps - 1},
                                        [&](const Value& old) { return ssm_conv(fresh, pass.weight(filter), old); }));
    const auto heads_from = [&](std::int64_t first, std::int64_t heads, std::int64_t width) {
        return reshape(slice(mixed, 2, first, first + heads * width), {mixed.size(0), mixed.size(1), heads, width});
    };
    const Value q = heads_from(0, sizes.key_heads, sizes.key_width);
    const Value k = heads_from(sizes.keys(), sizes.key_heads, sizes.key_width);
    const Value v = heads_from(2 * sizes.keys(), sizes.value_heads, sizes.value_width);
    const Value y = pass.recur({sizes.value_heads, sizes.key_width, sizes.value_width}, [&](const Value& old) {
        return gated_delta_net(q, k, v, decays, betas, old, {.norm_eps = key_eps, .heads_in_turns = true});
    });
    pass.end_mixing();
    return output(pass.still_needed(reshape(swiglu(z, norm(y)), {x.size(0), sizes.values()})));
}

Value GatedNetwork::operator()(const Value& x) const {
    const Value gates = gate(x), ups = up(x);
    return down(gating(gates, ups, Location::current()));
}

Value ExpertLinear::operator()(const Value& x, const Value& ids) const {
    Value product = mul_mat_id(x, x.builder().weight(matrices), ids);
    if (factors) product = product * reshape(get_rows(x.builder().weight(*factors), ids), {x.size(0), ids.size(1), 1});
    return biases ? add_id(product, x.builder().weight(*biases), ids) : product;
}

Value Experts::operator()(const Value& x) const {
    // The softmax of the chosen scores alone equals their probabilities, scaled to sum to one.
    const auto [best, ids] = top_k(normalized ? router(x) : softmax(router(x)), used);
    Value shares = normalized ? softmax(best) : best;
    if (scales) shares = shares * get_rows(x.builder().weight(*scales), ids);
    shares = reshape(shares, {x.size(0), used, 1});
    const Value input = norm ? norm(x) : x, gates = gate(input, ids), ups = up(input, ids);
    return sum(down(gating(gates, ups), ids) * shares, {.axis = 1});
}

Block in_turn(Block first, Block second) {
    return [first = std::move(first), second = std::move(second)](const Value& x) { return second(first(x)); };
}

Block capped(const Block& logits, float cap) {
    return cap > 0 ? in_turn(logits, [=](const Value& x) { return scale(tanh(scale(x, 1 / cap)), cap); }) : logits;
}

Value Decoder::operator()(Pass& pass) const {
    Value x = embedding(pass);
    for (const Layer& layer : layers) {
        const Value attended = layer.attention(pass, layer.attention_norm(x));
        x = pass.still_needed(x) + attended;
        x = x + layer.feed_forward(layer.feed_forward_norm(x));
        if (layer.ending) x = layer.ending(pass, x);
    }
    return logits(x);
}

Value Embedding::operator()(Pass& pass) const { return get_rows(pass.weight(table), pass.ids()); }

}  // namespace quern::llm
