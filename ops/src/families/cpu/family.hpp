// Each adds the variants of one source file.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_cpu_attention(OpRegistry& registry);
void add_cpu_convolutions(OpRegistry& registry);
void add_cpu_pools(OpRegistry& registry);
void add_cpu_products(OpRegistry& registry);
void add_cpu_rows(OpRegistry& registry);

}  // namespace quern::detail
