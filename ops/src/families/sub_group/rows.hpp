#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// A generic variant of a norm or a softmax, after its adreno and intel forms. Those reduce by sub-groups, through
/// kernels/sub_group/rows.cl, and so take every option that it takes.
std::vector<Variant> with_sub_group_rows(const Variant& generic);

}  // namespace quern::detail
