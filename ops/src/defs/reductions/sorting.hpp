#pragma once

#include <cmath>

#include "quern/op_registry.hpp"

namespace quern::detail {

/// The order of values, in which NaN is the greatest.
inline bool sorts_before(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

/// Demands that the values of the first input, with their positions on the axis, fit into 64-bit keys.
void expect_sortable(Inference& call, int axis);

}  // namespace quern::detail
