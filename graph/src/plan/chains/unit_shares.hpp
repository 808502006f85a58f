#pragma once

#include "graph/src/plan/blueprint.hpp"
#include "graph/src/plan/settings.hpp"

namespace quern::detail {

/// The compute units for which each of the list's tasks is to be launched. Usually that is all of them. But where links
/// run side by side, neighbouring products of one row of the same x divide them, so that they need only one round.
/// Fusion leaves such products apart if their weights differ in type.
std::vector<std::int64_t> unit_shares(const StepList& list, const Policy& policy, const PlannerSettings& settings);

}  // namespace quern::detail
