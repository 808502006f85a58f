#pragma once

#include "ops/src/defs/attention/rope.hpp"

namespace quern::detail {

/// Kernels add a window to a position in 32 bits, so neither passes this.
inline constexpr int most_positions = 1 << 30;

/// Where the keys of an attention lie, who sees them, and what becomes of their scores. A key has a position, a slot
/// and a row, which kernels/lib/attention/sequence.cl explains.
struct AttentionAttributes {
    float scale = 1;
    /// Zero for none, as are `soft_cap` and `page_size`.
    int window = 0;
    float soft_cap = 0;
    bool has_slopes = false;
    bool has_sinks = false;
    bool causal = false;
    bool masked = false;
    bool has_lengths = false;
    bool ring = false;
    int page_size = 0;
    void fields(auto visit) {
        visit("scale", scale), visit("window", window), visit("soft_cap", soft_cap);
        visit("has_slopes", has_slopes), visit("has_sinks", has_sinks);
        visit("causal", causal), visit("masked", masked), visit("has_lengths", has_lengths);
        visit("ring", ring), visit("page_size", page_size);
    }

    /// Whether a key's position is its row.
    bool in_order() const { return !ring && page_size == 0; }
};

/// The inputs that the attributes call for. They are the last of each attention op.
template <class T>
struct AttentionExtras {
    const T *mask{}, *lengths{}, *pages{}, *slopes{}, *sinks{};
    void each(const AttentionAttributes& form, auto visit) {
        visit(mask, form.masked), visit(lengths, form.has_lengths), visit(pages, form.page_size != 0);
        visit(slopes, form.has_slopes), visit(sinks, form.has_sinks);
    }
};

template <class T>
struct AttentionInputs : AttentionExtras<T> {
    const T *q{}, *k{}, *v{};
    void each(const AttentionAttributes& form, auto visit) {
        for (const T** always : {&q, &k, &v}) visit(*always, true);
        AttentionExtras<T>::each(form, visit);
    }
};

/// An axis counted from the end, where 1 is the last. One that is absent has size 1.
template <class Sizes>
auto from_end(const Sizes& sizes, std::size_t back) {
    return back <= sizes.size() ? sizes[sizes.size() - back] : 1;
}

/// The slots of each sequence. T is anything with a shape.
template <class T>
auto slots_of(const AttentionAttributes& form, const AttentionInputs<T>& in) {
    return in.pages != nullptr ? in.pages->shape.back() * form.page_size : from_end(in.k->shape, 3);
}

/// The sizes and operands of a call of `attention`, of its gradient, or of its step.
struct AttentionShape : AttentionAttributes {
    AttentionShape(const AttentionAttributes& form, const AttentionInputs<Operand>& in);
    /// For `attention`, and for its gradient, whose inputs begin with the same.
    explicit AttentionShape(const Call& call);
    /// Its k and v are the caches.
    static AttentionShape of_step(const Call& call);

    Operand q, k, v;
    /// These point into the call.
    AttentionExtras<Operand> extras;
    /// `keys` counts slots.
    Size batches, queries, keys;
    std::int64_t heads, key_heads, key_width, value_width;

    /// The heads of q that have the same keys.
    std::int64_t sharing() const { return heads / key_heads; }
    /// The most keys that `tile_queries` neighbouring queries see between them.
    Size keys_in_reach(const Size& tile_queries = 1) const;
};

/// `turned_attention` is an attention that first turns its q. Its inputs are those of `attention`, and then these.
struct TurnedAttentionAttributes : AttentionAttributes {
    /// Without it, the position and the frequencies are absent.
    bool turned = false;
    RopeAttributes rope{};
    /// Whether each head goes through an RMS norm with a gain before it is turned.
    bool normed = false;
    float eps = 0;
    void fields(auto visit) {
        AttentionAttributes::fields(visit), rope.fields(visit);
        visit("turned", turned), visit("normed", normed), visit("eps", eps);
    }
};

template <class T>
struct TurnedAttentionInputs : AttentionInputs<T> {
    const T *position{}, *frequencies{}, *q_gain{};
    void each(const TurnedAttentionAttributes& form, auto visit) {
        AttentionInputs<T>::each(form, visit);
        visit(position, form.turned), visit(frequencies, form.turned), visit(q_gain, form.normed);
    }
};

/// `attention_step` is one token's work on a KV cache: turn q and k, write k and v at an index, and attend to the
/// caches. Its outputs are the two caches and the result. With pages, there may be a token and an index for each of
/// several sequences, which q, k and v then have on their first axis.
struct AttentionStepAttributes : TurnedAttentionAttributes {
    /// How many of the caches' first rows the attention takes as its k and v.
    Size rows{};
    /// Whether each head of v goes through the norm of q and k too, with no gain.
    bool normed_values = false;
    /// Whether v has an index of its own.
    bool two_indices = false;
    /// Whether the attention has a batch axis.
    bool batched = false;
    void fields(auto visit) {
        TurnedAttentionAttributes::fields(visit);
        visit("rows", rows), visit("normed_values", normed_values);
        visit("two_indices", two_indices), visit("batched", batched);
    }
};

/// q, k and v are dense, and have one head after another in any shape, but q's last axis is its heads' width. The
/// caches have equally many rows, and suit `cache_by_heads`.
template <class T>
struct AttentionStepInputs : AttentionExtras<T> {
    const T *key_cache{}, *value_cache{}, *index{}, *q{}, *k{}, *v{};
    const T *value_index{}, *position{}, *frequencies{}, *q_gain{}, *k_gain{};
    void each(const AttentionStepAttributes& form, auto visit) {
        for (const T** always : {&key_cache, &value_cache, &index, &q, &k, &v}) visit(*always, true);
        visit(value_index, form.two_indices);
        visit(position, form.turned), visit(frequencies, form.turned);
        visit(q_gain, form.normed), visit(k_gain, form.normed);
        AttentionExtras<T>::each(form, visit);
    }
};

/// A cache [rows, ...] as [rows, heads, width], if its rows hold just that and it needs no copy.
std::optional<Operand> cache_by_heads(const Operand& cache, const Size& heads, const Size& width);

struct AttentionGradientAttributes : AttentionAttributes {
    /// A sink's share is its weight in each softmax. The mask's gradient is there only if it is wanted.
    enum Output : std::uint8_t { dq, dk, dv, sink_shares, dmask };

    bool wants_mask = false;
    void fields(auto visit) { AttentionAttributes::fields(visit), visit("wants_mask", wants_mask); }
};

/// After those of `attention` come g, which is the result's gradient, and the deltas, which are g·y for each head of
/// each query. The keys lie in order, and each sequence has its own.
template <class T>
struct AttentionGradientInputs : AttentionInputs<T> {
    const T *g{}, *deltas{};
    void each(const AttentionAttributes& form, auto visit) {
        AttentionInputs<T>::each(form, visit);
        visit(g, true), visit(deltas, true);
    }
};

/// What a run says of a bad length or page, with {} for the number.
std::string length_fault(const AttentionAttributes& form, const std::string& keys);
std::string page_fault(const AttentionAttributes& form, const std::string& keys);

void reference_attention(const Attributes& attributes, const std::vector<HostArray>& inputs,
                         std::vector<HostArray>& outputs);
void reference_attention_gradient(const Attributes& attributes, const std::vector<HostArray>& inputs,
                                  std::vector<HostArray>& outputs);

/// Adds a node of the op that `define_attention_gradient` gives.
Gradients attention_gradient(const Backward& call);
OpDefinition define_attention_gradient();
OpDefinition define_attention_step();
/// From the definition of `attention`.
OpDefinition define_turned_attention(OpDefinition attention);

}  // namespace quern::detail
