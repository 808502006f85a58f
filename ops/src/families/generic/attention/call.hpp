// What the variants of `attention`, its fused forms and `rope` share.
#pragma once

#include "ops/src/defs/attention/attention.hpp"

namespace quern::detail {

/// A call of `attention`, taken apart for dispatchers.
struct Attention : AttentionShape {
    explicit Attention(const Call& call) : AttentionShape(call) {}

    /// The mask as [batches, heads, queries, keys], with a stride of zero along each axis that it lacks.
    Operand mask() const;
    bool mask_is_by_head() const { return masked && mask().strides[1] != 0; }

    /// Defines HEADS, KEY_HEADS, KEY_WIDTH and VALUE_WIDTH. Passes `queries`, `keys`, and every option, for sequence.cl
    /// and scores.cl in kernels/lib/attention. A variant declines those that its kernel does not take from there.
    void pass_options(Launch& launch, Workspace& workspace) const;
    /// Passes those, `y`, and q, k and v, each with its `_batch`, `_token` and `_head` strides in values, and with what
    /// kernels/lib/attention/cache.cl needs. With `fixed_strides`, only its STRIDE gives those, as constants.
    void pass_operands(Launch& launch, const Call& call, Workspace& workspace, bool fixed_strides = false) const;

protected:
    explicit Attention(AttentionShape shape) : AttentionShape(std::move(shape)) {}
};

/// A call of `turned_attention`, or of `attention`, which turns nothing.
struct TurnedAttention : Attention {
    explicit TurnedAttention(const Call& call);

    TurnedAttentionAttributes fused;
    TurnedAttentionInputs<Operand> in;

    /// Passes all that the attention has, the gain, and with TURNED, what kernels/lib/attention/rotation.cl needs.
    void pass_turned(Launch& launch, const Call& call, Workspace& workspace) const;
};

/// A call of `attention_step`. As an attention, it has one query, and the caches are its k and v.
struct AttentionStep : Attention {
    explicit AttentionStep(const Call& call);

    AttentionStepAttributes fused;
    AttentionStepInputs<Operand> in;
    const Operand &new_k, &new_v;

    /// Passes all that the attention has, `new_k` and `new_v`, the gains, and what fresh.cl and, with TURNED,
    /// rotation.cl in kernels/lib/attention need.
    void pass_step(Launch& launch, const Call& call, Workspace& workspace) const;
};

/// Guards a launch that can meet several kinds of fault. The code of this one is the argument fault_code_of_`kind`.
void pass_fault(Launch& launch, Workspace& workspace, const std::string& kind, std::string message);

/// Among how many groups each of the launch's may split its keys, so that there are at most `wanted_groups`.
std::int64_t most_splits_for(const Launch& launch, std::int64_t wanted_groups);
/// The launch of merge_splits.cl that makes the call's result. Its argument `parts` is new scratch memory.
Launch merge_of_splits(const Call& call, Workspace& workspace, const Size& splits, std::int64_t most_splits);

/// Completes a launch that has `groups` for all keys, of which a query sees up to `reach`. If those groups cannot fill
/// the device, it shares the keys among more, with SPLIT and `splits`, and adds a launch of merge_splits.cl.
std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys);

/// The variant of `rope`, or of an op that fusion makes of it, whose items `make_launch` spreads over x.
Variant rope_variant(Family family, RopeOp op, Launch (*make_launch)(const Capabilities&, const Operand& x));

}  // namespace quern::detail
