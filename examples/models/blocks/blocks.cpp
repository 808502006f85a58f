#include "models/blocks/blocks.hpp"

namespace quern::llm {

Value Linear::operator()(const Value& x) const {
    const Value product = mul_mat(x, x.builder().weight(matrix));
    return bias ? product + x.builder().weight(*bias) : product;
}

Value RmsNorm::operator()(const Value& x) const { return rms_norm(x, {.eps = eps}) * x.builder().weight(gain); }

Value LayerNorm::operator()(const Value& x) const {
    const Value scaled = layer_norm(x, {.eps = eps}) * x.builder().weight(gain);
    return scaled + x.builder().weight(bias);
}

Value SelfAttention::operator()(Pass& pass, const Value& x) const {
    Value q = pass.split_heads(query(x));
    Value k = pass.split_heads(key(x));
    const Value v = pass.split_heads(value(x));
    if (query_norm) q = (*query_norm)(q);
    if (key_norm) k = (*key_norm)(k);
    if (rotation) {
        q = rope(q, pass.positions(), *rotation);
        k = rope(k, pass.positions(), *rotation);
    }
    return output(pass.attend(q, k, v, options));
}

Value GatedNetwork::operator()(const Value& x) const {
    const Value gates = gate(x), ups = up(x);
    return down(gating(gates, ups, Location::current()));
}

Value Experts::operator()(const Value& x) const {
    Builder& graph = x.builder();
    // The softmax of the chosen scores alone equals their probabilities, scaled to sum to one.
    const auto [best, ids] = top_k(normalized ? router(x) : softmax(router(x)), used);
    const Value shares = reshape(normalized ? softmax(best) : best, {x.size(0), used, 1});
    const Value gates = mul_mat_id(x, graph.weight(gate), ids), ups = mul_mat_id(x, graph.weight(up), ids);
    return sum(mul_mat_id(swiglu(gates, ups), graph.weight(down), ids) * shares, {.axis = 1});
}

Block in_turn(Block first, Block second) {
    return [first = std::move(first), second = std::move(second)](const Value& x) { return second(first(x)); };
}

Value Decoder::operator()(Pass& pass) const {
    Value x = embedding(pass);
    for (const Layer& layer : layers) {
        const Value attended = layer.attention(pass, layer.attention_norm(x));
        x = pass.still_needed(x) + attended;
        x = x + layer.feed_forward(layer.feed_forward_norm(x));
    }
    return logits(x);
}

Value Embedding::operator()(Pass& pass) const { return get_rows(pass.weight(table), pass.ids()); }

}  // namespace quern::llm
