// A plan may keep a value in 16 bits between two steps, and both then have other programs. These stand in for the step
// on the far side, so that a trial of one step has the plan's.
#pragma once

#include "quern/op_registry.hpp"
#include "runtime/src/formats/rounding.hpp"

namespace quern::detail {

/// The ops that the rest needs in a graph's registry.
void add_rounding_ops(OpRegistry& registry);

/// x, from a step that stores it rounded if its reader wishes.
Value from_rounding_step(const Value& x);

/// y as a step finds it that wishes it in that form, in rows of its last `axes` axes. The result has the form's type.
Value as_read_rounded(const Value& y, const Rounding& form, int axes);

}  // namespace quern::detail
