#pragma once

#include "graph/src/ir/graph_data.hpp"

namespace quern::detail {

/// Tells each `set_rows` that may have several indices which of its rows a later one replaces. Writes with the same
/// indices share the node that finds those, so all the caches of a model cost one launch.
void resolve_repeated_indices(GraphData& graph);

}  // namespace quern::detail
