// Views, which copy nothing where strides allow, and copies. A write to a view of a state changes that state.
#pragma once

#include "quern/value.hpp"

namespace quern {

/// The same values in row-major order, in another shape. One size may be -1, for whatever remains.
Value reshape(const Value& x, Shape shape, Location where = Location::current());
/// Positions [begin, end) of an axis. Negative numbers count from the end. Symbolic limits are checked at each run.
Value slice(const Value& x, int axis, const Size& begin, const Size& end, Location where = Location::current());
/// Axis i of the result is axis `axes[i]` of x.
Value permute(const Value& x, const std::vector<int>& axes, Location where = Location::current());
/// Swaps two axes.
Value transpose(const Value& x, int first = -2, int second = -1, Location where = Location::current());
/// A view of all of x, which `gradients` takes as a constant.
Value stop_gradient(const Value& x, Location where = Location::current());

/// A dense copy.
Value contiguous(const Value& x, Location where = Location::current());
/// From any type to one that `is_writable`. Floats round to nearest even, to blocks as `encode` does, or toward zero
/// and saturating when made integers. Integers wrap around. The result is never a view, even for x's own type.
Value cast(const Value& x, Type type, Location where = Location::current());

}  // namespace quern
