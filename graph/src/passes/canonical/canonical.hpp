// The passes that come before fusion, and know no variant.
#pragma once

#include "graph/src/ir/graph_data.hpp"

namespace quern::detail {

/// Has `mul_mat`, its backward pass and `get_rows` take each matrix that could outgrow `buffer_bytes` as several ranges
/// of its rows. Values keep their numbers.
void split_large_weights(GraphData& graph, std::int64_t buffer_bytes);

/// Tells each `set_rows` that may have several indices which of its rows a later one replaces. Writes with the same
/// indices share the node that finds those, so all the caches of a model cost one launch.
void resolve_repeated_indices(GraphData& graph);

}  // namespace quern::detail
