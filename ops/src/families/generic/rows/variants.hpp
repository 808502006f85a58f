// Norms and softmax for any device, and what other families build theirs from.
#pragma once

#include "ops/src/defs/rows/norms.hpp"

namespace quern::detail {

/// Passes the gain, the bias, the addend and eps, for kernels/lib/rows/affine.cl.
void pass_norm(Launch& launch, const NormAttributes& norm, const NormInputs<Operand>& in);
/// The same for a call of a norm. `unit_length` is for the L2 norm.
void pass_norm(Launch& launch, const Call& call, bool unit_length);
void pass_softmax(Launch& launch, const Call& call);

/// Each op with its variant. They take every option, and so does a variant that only reshapes their launches.
std::vector<std::pair<std::string_view, Variant>> generic_row_variants();

}  // namespace quern::detail
