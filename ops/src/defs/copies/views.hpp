#pragma once

#include "quern/size.hpp"

namespace quern::detail {

struct AxisAttributes {
    int axis = 0;
    void fields(auto visit) { visit("axis", axis); }
};

struct SliceAttributes {
    int axis = 0;
    Size begin{}, end{};
    void fields(auto visit) { visit("axis", axis), visit("begin", begin), visit("end", end); }
};

}  // namespace quern::detail
