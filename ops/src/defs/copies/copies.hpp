// The attributes of the ops that make, repeat and shift tensors.
#pragma once

#include "quern/attributes.hpp"

namespace quern::detail {

/// The first value is `first` for integers and `begin` for floats.
struct ArangeAttributes {
    Type type = i32;
    Size count{}, first{};
    double begin = 0;
    Literal step = 1;
    void fields(auto visit) {
        visit("type", type), visit("count", count), visit("first", first), visit("begin", begin), visit("step", step);
    }
};

struct DiagMaskAttributes {
    Size past{};
    Literal value{};
    void fields(auto visit) { visit("past", past), visit("value", value); }
};

struct RepeatAttributes {
    Shape counts;
    void fields(auto visit) { visit("counts", counts); }
};

/// What lies outside x. The numbers are those of kernels/lib/shifted.cl.
enum class Outside : std::uint8_t { constant, reflect, wrap };

/// Of pad and roll, with an entry for each axis. A roll's `before` is its shift, brought into [0, size).
struct ShiftAttributes {
    Outside outside = Outside::constant;
    Shape before{}, after{};
    Literal value{};
    void fields(auto visit) {
        visit("outside", outside), visit("before", before), visit("after", after), visit("value", value);
    }
};

}  // namespace quern::detail
