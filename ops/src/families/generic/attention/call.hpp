// What the variants of `attention`, `attention_step` and `rope` share.
#pragma once

#include "ops/src/defs/attention/attention.hpp"

namespace quern::detail {

/// A call of `attention`, taken apart for dispatchers.
struct Attention : AttentionShape {
    using AttentionShape::AttentionShape;

    /// Defines HEADS, KEY_HEADS, KEY_WIDTH and VALUE_WIDTH. Passes `queries`, `keys`, and every option, for
    /// kernels/lib/attention/scores.cl. A variant declines those that its kernel does not take from there.
    void pass_options(Launch& launch, const Call& call, Workspace& workspace) const;
    /// Passes those, `y`, and q, k and v, each with its `_batch`, `_token` and `_head` strides in values, and with what
    /// kernels/lib/attention/cache.cl needs.
    void pass_operands(Launch& launch, const Call& call, Workspace& workspace) const;
};

/// A call of `attention_step`, taken apart for dispatchers. Keys and values have one float type and width.
struct AttentionStep : AttentionStepAttributes {
    explicit AttentionStep(const Call& call);

    AttentionStepInputs<Operand> in;
    const Operand& cache;
    std::int64_t heads, key_heads, width;

    /// Defines HEADS, KEY_HEADS, WIDTH and TURNED, and passes `y`, `keys`, the scoring and the inputs under their
    /// names, as scores.cl and rotation.cl in kernels/lib/attention, and kernels/lib/index.cl, need them.
    void pass_operands(Launch& launch, const Call& call, Workspace& workspace) const;
};

/// Completes a launch that has `groups` for all keys, of which a query sees up to `reach`. If those groups cannot fill
/// the device, it shares the keys among more, with SPLIT and `splits`, and adds a launch of merge_splits.cl.
std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys);

/// The variant of `rope` or `rope_store` whose items `make_launch` spreads over x.
Variant rope_variant(Family family, RopeOp op, Launch (*make_launch)(const Capabilities&, const Operand& x));

}  // namespace quern::detail
