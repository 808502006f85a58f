#pragma once

#include "graph/src/plan/blueprint.hpp"
#include "graph/src/plan/settings.hpp"

namespace quern::detail {

/// Turns a graph into a blueprint. It works on data alone, so the device need not be present.
class Planner {
public:
    explicit Planner(PlannerSettings settings);

    Blueprint plan(const Graph& graph, const std::vector<Value>& outputs) const;
    Blueprint plan(GraphData graph, std::vector<int> outputs) const;

private:
    PlannerSettings settings_;
};

/// Their numbers, each once. Throws a GraphError for a value of another graph.
std::vector<int> checked_outputs(const Graph& graph, const std::vector<Value>& outputs);
/// Throws an OutOfMemoryError for a graph so far beyond any device that planning it would overflow 64 bits.
void check_countable(const GraphData& graph);
/// What a run must check before it starts these nodes.
std::vector<Requirement> requirements_of(const GraphData& live);

}  // namespace quern::detail
