// The planner's phases, from a fused graph to a blueprint. selection.hpp chooses variants after the first.
#pragma once

#include "graph/src/passes/rewriter.hpp"
#include "graph/src/plan/planner.hpp"

namespace quern::detail {

/// Gives every value a place in memory. Views become strides, and a copy goes in wherever an op cannot take a view or
/// would overwrite something that is not state. Output i of the graph ends up in the storage of `outputs[i]`.
StepList lower(const Rewriter& graph, const std::vector<int>& outputs);

/// Has a task store its result in 16 bits for the readers that would round it, and in f32 only if others read it too.
void store_values_rounded(StepList& list, const PlannerSettings& settings);

/// Asks each task's variant for its launches and makes them its list's steps. Their fault messages, counters and
/// knobs are added to the blueprint.
void make_steps(Blueprint& blueprint, const PlannerSettings& settings);

/// Gives each arena storage of the list an arena and an offset, so that those in use at the same time do not overlap,
/// and returns the arenas' sizes. An arena passes `limit` only for a single storage that does. Small
/// storages are kept free for `lead` tasks before their first use.
std::vector<std::int64_t> plan_arenas(StepList& list, std::int64_t limit, int lead = 0);

/// Leaves fillers as links only in long runs of links, most of which are others. Anywhere else they would make a new
/// persistent kernel, or a longer one, that does not repay its compiling.
void settle_fillers(StepList& list, const Chaining& chaining);
/// Joins runs of the list's steps into persistent kernels, where launches would otherwise bound a plan's speed. A chain
/// has one group for each compute unit, so all its groups are resident at once.
void form_chains(StepList& list, const Capabilities& device, const Chaining& chaining);
/// Gives each chain of each list its counters.
void place_chain_counters(Blueprint& blueprint);

}  // namespace quern::detail
