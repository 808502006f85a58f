// The pieces that architectures share. Each adds its weights to the graph of its operand.
#pragma once

#include <functional>
#include <optional>

#include "models/blocks/pass.hpp"

namespace quern::llm {

/// Any piece that treats each token alone.
using Block = std::function<Value(const Value&)>;

struct Linear {
    Weight matrix;
    std::optional<Weight> bias{};

    Value operator()(const Value& x) const;
};

struct RmsNorm {
    Weight gain;
    float eps;

    Value operator()(const Value& x) const;
};

struct LayerNorm {
    Weight gain, bias;
    float eps;

    Value operator()(const Value& x) const;
};

/// Causal attention, with a KV cache of its own.
struct SelfAttention {
    Linear query, key, value, output;
    /// Of each head, before it is turned.
    std::optional<RmsNorm> query_norm{}, key_norm{};
    std::optional<RopeOptions> rotation{};
    AttentionOptions options{.causal = true};

    Value operator()(Pass& pass, const Value& x) const;
};

/// Such as `swiglu`.
using Gating = Value (*)(const Value& gate, const Value& up, Location);

struct GatedNetwork {
    Linear gate, up, down;
    Gating gating;

    Value operator()(const Value& x) const;
};

/// SwiGLU networks, of which a router picks a few for each token.
struct Experts {
    Linear router;
    /// [experts, outputs, inputs]
    Weight gate, up, down;
    std::int64_t used;
    /// Whether the shares of those that are picked are scaled to sum to one.
    bool normalized;

    Value operator()(const Value& x) const;
};

/// `first`, and then `second`.
Block in_turn(Block first, Block second);

/// x += attention(norm(x)), and then x += feed_forward(norm(x)).
struct Layer {
    Block attention_norm;
    std::function<Value(Pass&, const Value&)> attention;
    Block feed_forward_norm;
    Block feed_forward;
};

/// A whole network, from the pass's tokens to their logits.
struct Decoder {
    std::function<Value(Pass&)> embedding;
    std::vector<Layer> layers;
    /// The last norm and the output matrix.
    Block logits;

    Value operator()(Pass& pass) const;
};

/// The rows of a table for the pass's tokens.
struct Embedding {
    Weight table;

    Value operator()(Pass& pass) const;
};

}  // namespace quern::llm
