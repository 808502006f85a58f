#pragma once

#include "ops/src/defs/attention/attention.hpp"

namespace quern::detail {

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
