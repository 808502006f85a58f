#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// Gives each arena storage of the list an arena and an offset, so that those in use at the same time do not overlap,
/// and returns the arenas' sizes. An arena passes `limit` only for a single storage that does.
std::vector<std::int64_t> plan_arenas(StepList& list, std::int64_t limit);

}  // namespace quern::detail
