#pragma once

#include "ops/src/defs/attention/rope.hpp"

namespace quern::detail {

/// What `attention` and `attention_step` make of a product of q and k. The slopes and the sinks, if there are any, are
/// their last inputs.
struct Scoring {
    float scale = 1;
    /// Zero for none, as is `soft_cap`.
    int window = 0;
    float soft_cap = 0;
    bool has_slopes = false;
    bool has_sinks = false;
    void fields(auto visit) {
        visit("scale", scale), visit("window", window), visit("soft_cap", soft_cap);
        visit("has_slopes", has_slopes), visit("has_sinks", has_sinks);
    }

    int head_vectors() const { return (has_slopes ? 1 : 0) + (has_sinks ? 1 : 0); }
};

/// The inputs of `attention` are q, k and v, and then any of the mask, the lengths, the slopes and the sinks.
struct AttentionAttributes : Scoring {
    bool causal = false;
    bool masked = false;
    bool has_lengths = false;
    void fields(auto visit) {
        Scoring::fields(visit);
        visit("causal", causal), visit("masked", masked), visit("has_lengths", has_lengths);
    }

    std::size_t lengths_input() const { return masked ? 4 : 3; }
};

/// The sizes of a call of `attention`, or of its gradient.
struct AttentionShape : AttentionAttributes {
    explicit AttentionShape(const Call& call);

    const Operand &q, &k, &v;
    Size batches, queries, keys;
    std::int64_t heads, key_heads, key_width, value_width;

    /// The most keys that `tile_queries` neighbouring queries see between them.
    Size keys_in_reach(const Size& tile_queries = 1) const;
};

/// `attention_step` is one token's work on a KV cache: turn q and k, write k and v at an index, and attend to the
/// first `keys` rows. Its outputs are the two caches and the result. All inputs are dense.
struct AttentionStepAttributes : Scoring {
    Size keys{};
    /// Without it, the position and the frequencies are absent.
    bool turned = false;
    RopeAttributes rope{};
    /// Whether each head of q and k goes through an RMS norm with its gain before it is turned.
    bool normed = false;
    float eps = 0;
    void fields(auto visit) {
        Scoring::fields(visit), rope.fields(visit);
        visit("keys", keys), visit("turned", turned), visit("normed", normed), visit("eps", eps);
    }

    /// The keys that the query sees.
    Size keys_in_reach() const { return window == 0 ? keys : min(keys, window); }
};

template <class T>
struct AttentionStepInputs {
    const T *key_cache{}, *value_cache{}, *index{}, *q{}, *k{}, *v{};
    const T *position{}, *frequencies{}, *q_gain{}, *k_gain{}, *slopes{}, *sinks{};
    void each(const AttentionStepAttributes& form, auto visit) {
        for (const T** always : {&key_cache, &value_cache, &index, &q, &k, &v}) visit(*always, true);
        visit(position, form.turned), visit(frequencies, form.turned);
        visit(q_gain, form.normed), visit(k_gain, form.normed);
        visit(slopes, form.has_slopes), visit(sinks, form.has_sinks);
    }
};

void reference_attention(const Attributes& attributes, const std::vector<HostArray>& inputs,
                         std::vector<HostArray>& outputs);

/// An axis counted from the end, where 1 is the last. One that is absent has size 1.
template <class Sizes>
auto from_end(const Sizes& sizes, std::size_t back) {
    return back <= sizes.size() ? sizes[sizes.size() - back] : 1;
}

/// The inputs of `attention_gradient` are those of `attention`, and before the slopes and the sinks two more: g, which
/// is the result's gradient, and the deltas, which are g·y for each head of each query.
struct AttentionGradientAttributes : AttentionAttributes {
    /// A sink's share is its weight in each softmax. The mask's gradient is there only if it is wanted.
    enum Output : std::uint8_t { dq, dk, dv, sink_shares, dmask };

    bool wants_mask = false;
    void fields(auto visit) { AttentionAttributes::fields(visit), visit("wants_mask", wants_mask); }

    std::size_t gradient_input() const { return lengths_input() + (has_lengths ? 1 : 0); }
};

void reference_attention_gradient(const Attributes& attributes, const std::vector<HostArray>& inputs,
                                  std::vector<HostArray>& outputs);

/// Adds a node of the op that `define_attention_gradient` gives.
Gradients attention_gradient(const Backward& call);
OpDefinition define_attention_gradient();

}  // namespace quern::detail
