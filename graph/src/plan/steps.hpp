#pragma once

#include "graph/src/plan/planner.hpp"

namespace quern::detail {

/// Asks each task's variant for its launches and makes them its list's steps. Their fault messages, counters and
/// knobs are added to the blueprint.
void make_steps(Blueprint& blueprint, const PlannerSettings& settings);

}  // namespace quern::detail
