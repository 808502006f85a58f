#pragma once

#include "graph/src/plan/planner.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern::detail {

/// Block formats reach further than f16, both up and down, and only placing a weight reads it. This excludes from the
/// next plan each variant that decodes to f16 a placed weight which does not fit that, and says whether there was none.
bool pass_weight_range(const Blueprint& blueprint, WeightStore& store, PlannerSettings& settings);

}  // namespace quern::detail
