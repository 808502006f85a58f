#pragma once

#include "graph/src/ir/graph_data.hpp"
#include "quern/gradients.hpp"

namespace quern::detail {

/// For each value of the graph, whether it depends on a parameter. Integers and `stop_gradient` end a dependence.
std::vector<bool> varying_values(const GraphData& graph, const std::vector<Value>& parameters);

/// The reverse: for each value, whether the loss depends on it.
std::vector<bool> values_behind(const GraphData& graph, const Value& loss);

}  // namespace quern::detail
