// How far a device's results may lie from those of the references.
#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// Says how `actual` differs from `expected`, or nothing if it is close enough.
///
/// NaNs and infinities must be in the same places. The rest must be within `tolerance` in relative L2, and no single
/// value may be off by over 20 times that, since a large tensor could hide it.
std::string discrepancy(std::span<const double> actual, std::span<const double> expected, double tolerance);
/// The same, with room for the rounding of the arrays' type. Integers must be equal.
std::string discrepancy(const HostArray& actual, const HostArray& expected, double tolerance);

/// Lets a tenth of the values be off by any amount, and holds each of the others to the limit for a single value.
std::string gross_discrepancy(std::span<const double> actual, std::span<const double> expected, double tolerance);

/// The relative L2 error that Quern promises for a task.
double tolerance_of(const Task& task, Precision precision);

}  // namespace quern::detail
