// Joins runs of steps into persistent kernels, where launches would otherwise bound a plan's speed.
#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// Adds the list's chains. A chain has one group for each compute unit, so all its groups are resident at once.
void form_chains(StepList& list, const Blueprint& blueprint);
/// Gives each chain of each list its counters.
void place_chain_counters(Blueprint& blueprint);

}  // namespace quern::detail
