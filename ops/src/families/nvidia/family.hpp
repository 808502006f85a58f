// Each adds the variants of one source file.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_nvidia_attention(OpRegistry& registry);
void add_nvidia_convolutions(OpRegistry& registry);
void add_nvidia_products(OpRegistry& registry);
void add_nvidia_rows(OpRegistry& registry);

}  // namespace quern::detail
