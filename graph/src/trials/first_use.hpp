// Where a family's policy asks for it, each of its programs must agree with its reference on the user's own device and
// driver before a plan uses it.
#pragma once

#include "graph/src/plan/planner.hpp"

namespace quern::detail {

/// Checks the blueprint's programs that have no verdict yet. Returns whether all agree. Otherwise it warns, and changes
/// the settings so that the next plan passes over the variants at fault, for calls with such types.
bool pass_first_use(const Blueprint& blueprint, const Device& device, PlannerSettings& settings,
                    const std::function<void(const Progress&)>& on_progress);

}  // namespace quern::detail
