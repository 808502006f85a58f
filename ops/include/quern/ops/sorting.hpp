// x holds floats, or integers of up to 32 bits. Equal values keep their order, and NaN is the greatest.
#pragma once

#include "quern/value.hpp"

namespace quern {

/// Options of `argsort`.
struct ArgsortOptions {
    /// The axis to sort along.
    int axis = -1;
    /// Whether the greatest comes first.
    bool descending = false;
};
/// The i32 indices that sort x.
Value argsort(const Value& x, const ArgsortOptions& options = {}, Location where = Location::current());

/// Options of `top_k`.
struct TopKOptions {
    /// The axis to choose along.
    int axis = -1;
    /// Whether to take the least values, least first.
    bool smallest = false;
};
/// Both have x's shape, with k positions on the axis. The indices are i32.
struct TopK {
    Value values, indices;
};
/// The k greatest values, greatest first.
TopK top_k(const Value& x, const Size& k, const TopKOptions& options = {}, Location where = Location::current());

}  // namespace quern
