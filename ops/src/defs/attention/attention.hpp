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
    /// Passes `scale`, and what kernels/lib/attention/scores.cl needs for the rest.
    void pass_scoring(Launch& launch, const Call& call) const;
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

/// A call of `attention`, taken apart for dispatchers.
struct Attention : AttentionAttributes {
    explicit Attention(const Call& call);

    const Operand &q, &k, &v;
    Size batches, queries, keys;
    std::int64_t heads, key_heads, key_width, value_width;

    /// The most keys that `tile_queries` neighbouring queries see between them.
    Size keys_in_reach(const Size& tile_queries = 1) const;
    /// Defines HEADS, KEY_HEADS, KEY_WIDTH and VALUE_WIDTH. Passes `queries`, `keys`, and every option, for
    /// kernels/lib/attention/scores.cl. A variant declines those that its kernel does not take from there.
    void pass_options(Launch& launch, const Call& call, Workspace& workspace) const;
    /// Passes those, `y`, and q, k and v, each with its `_batch`, `_token` and `_head` strides in values, and with what
    /// kernels/lib/attention/cache.cl needs.
    void pass_operands(Launch& launch, const Call& call, Workspace& workspace) const;
    /// Completes a launch that has `groups` for all keys. If those cannot fill the device, it shares the keys among
    /// more, with SPLIT and `splits`, and adds a launch of kernels/generic/attention/merge_splits.cl.
    std::vector<Launch> split_keys(Launch launch, const Call& call, Workspace& workspace, std::int64_t wanted_groups,
                                   std::int64_t least_keys) const;
};

/// `attention_step` is one token's work on a KV cache: turn q and k, write k and v at an index, and attend to the
/// first `keys` rows. Its outputs are the two caches and the result. All inputs are dense.
struct AttentionStepAttributes : Scoring {
    enum Input : std::uint8_t { key_cache, value_cache, index, q, k, v, position, frequencies, q_gain, k_gain };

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

/// A call of `attention_step`, taken apart for dispatchers. Keys and values have one float type and width.
struct AttentionStep : AttentionStepAttributes {
    explicit AttentionStep(const Call& call);

    const Operand& cache;
    std::int64_t heads, key_heads, width;

    /// Defines HEADS, KEY_HEADS, WIDTH and TURNED, and passes `y`, `keys`, the scoring and the inputs under their
    /// names, as scores.cl and rotation.cl in kernels/attention, and kernels/lib/index.cl, need them.
    void pass_operands(Launch& launch, const Call& call, Workspace& workspace) const;
};

/// `Attention::split_keys` for either op, whose queries see up to `reach` keys.
std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys);

void reference_attention(const Attributes& attributes, const std::vector<HostArray>& inputs,
                         std::vector<HostArray>& outputs);
void reference_attention_step(const Attributes& attributes, const std::vector<HostArray>& inputs,
                              std::vector<HostArray>& outputs);

/// An axis counted from the end, where 1 is the last. One that is absent has size 1.
template <class Sizes>
auto from_end(const Sizes& sizes, std::size_t back) {
    return back <= sizes.size() ? sizes[sizes.size() - back] : 1;
}

std::vector<Variant> cpu_attention();
std::vector<Variant> cpu_attention_steps();
std::vector<Variant> generic_attention();
std::vector<Variant> nvidia_attention();
std::vector<Variant> nvidia_attention_steps();
std::vector<Variant> sub_group_attention();
std::vector<Variant> sub_group_attention_steps();

}  // namespace quern::detail
