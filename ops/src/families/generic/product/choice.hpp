#pragma once

#include "quern/launch.hpp"

namespace quern::detail {

/// Passes a call of `choose_experts`, for kernels/generic/product/shares.cl.
void pass_choice(Launch& launch, const Call& call);

}  // namespace quern::detail
