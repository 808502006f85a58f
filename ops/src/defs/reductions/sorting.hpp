#pragma once

#include <cmath>

#include "quern/op_registry.hpp"

namespace quern::detail {

/// The order of values, in which NaN is the greatest.
inline bool sorts_before(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

/// Demands that the values of the first input, with their positions on the axis, fit into 64-bit keys.
void expect_sortable(Inference& call, int axis);

/// The outputs are the indices of each row's first `count` values in order, and for top_k those values too.
struct SortAttributes {
    bool descending = false;
    Size count{};
    void fields(auto visit) { visit("descending", descending), visit("count", count); }
};

}  // namespace quern::detail
