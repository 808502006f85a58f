#pragma once

#include "graph/src/passes/rewriter.hpp"
#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// Gives every value a place in memory. Views become strides, and a copy goes in wherever an op cannot take a view or
/// would overwrite something that is not state. Output i of the graph ends up in the storage of `outputs[i]`.
StepList lower(const Rewriter& graph, const std::vector<int>& outputs);

Access access_of(const Node& node, std::size_t input);

}  // namespace quern::detail
