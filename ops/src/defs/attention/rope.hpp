#pragma once

#include "quern/op_registry.hpp"
#include "quern/ops.hpp"

namespace quern::detail {

/// The inputs of `rope` are x, the positions, and for each section the frequency of each pair that turns. A pair's
/// frequency is zero in all sections but its own.
/// Those of `rope_store`, which is `set_rows` of a `rope`, are the table, the indices, the same three, and perhaps
/// the result of `superseded`.
struct RopeAttributes {
    RopeStyle style = RopeStyle::interleaved;
    /// Zero if the positions have no axis of sections.
    int sections = 0;
    /// Multiplies the values that turn.
    float magnitude = 1;
    void fields(auto visit) { visit("style", style), visit("sections", sections), visit("magnitude", magnitude); }

    int section_count() const { return sections == 0 ? 1 : sections; }
};

/// Passes what kernels/lib/attention/rotation.cl needs.
void pass_rotation(Launch& launch, const RopeAttributes& rope, const Operand& positions, const Operand& frequencies);
HostArray reference_rope(const RopeAttributes& rope, const HostArray& x, const HostArray& positions,
                         const HostArray& frequencies);

}  // namespace quern::detail
