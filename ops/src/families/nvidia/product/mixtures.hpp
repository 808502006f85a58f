#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail::nvidia {

/// For `mul_mat` with few rows of f32, such as a router's.
Variant thin_variant();
/// The variants of the products that choose their experts, or add up their results.
void add_expert_links(OpRegistry& registry);

}  // namespace quern::detail::nvidia
