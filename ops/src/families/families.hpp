// The families. Each has a folder here, and one of kernels/.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_adreno_family(OpRegistry& registry);
void add_cpu_family(OpRegistry& registry);
void add_generic_family(OpRegistry& registry);
void add_intel_family(OpRegistry& registry);
void add_nvidia_family(OpRegistry& registry);

}  // namespace quern::detail
