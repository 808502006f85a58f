#pragma once

#include "graph/src/ir/graph_data.hpp"

namespace quern::detail {

/// Has `mul_mat`, its backward pass and `get_rows` take each matrix that could outgrow `buffer_bytes` as several ranges
/// of its rows. Values keep their numbers.
void split_large_weights(GraphData& graph, std::int64_t buffer_bytes);

}  // namespace quern::detail
