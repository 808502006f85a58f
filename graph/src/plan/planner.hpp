#pragma once

#include <set>

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

struct PlannerSettings {
    Capabilities device;
    Precision precision = Precision::fast;
    bool fuse = true;
    /// Whether neighbouring steps may be joined in a persistent kernel.
    bool chain = true;
    /// Gives every tensor a buffer of its own, so that a memory checker sees overruns.
    bool separate_buffers = false;
    /// Full names of variants to try before all others, in this order.
    std::vector<std::string> preferred{};
    /// Variants to pass over, each with the reason: by "op family/name", or by `kind_of_call` for such calls alone.
    std::map<std::string, std::string> excluded{};
    /// The values of knobs that have been tuned.
    std::map<std::string, std::int64_t> tuning{};
    /// The layout in which a weight is already on the device, if it is.
    std::function<std::optional<Layout>(const Weight&)> placed_layout{};
    /// Whether variants must first agree with their references, where their policy asks for that.
    bool check_first_use = false;
    /// Whether steps are recorded in command buffers, where the driver has them.
    bool replay = true;
    DebugOptions debug{};
    /// The inputs and outputs that pass between stages. Each gets a buffer of its own.
    std::set<int> crossing{};
};

/// Turns a graph into a blueprint. It works on data alone, so the device need not be present.
class Planner {
public:
    explicit Planner(PlannerSettings settings) : settings_(std::move(settings)) {}

    Blueprint plan(const Graph& graph, const std::vector<Value>& outputs) const;
    Blueprint plan(GraphData graph, std::vector<int> outputs) const;

private:
    PlannerSettings settings_;
};

/// Their numbers, each once. Throws a GraphError for a value of another graph.
std::vector<int> checked_outputs(const Graph& graph, const std::vector<Value>& outputs);
/// What a run must check before it starts these nodes.
std::vector<Requirement> requirements_of(const GraphData& live);

/// `quern::compile`, with all of the planner's settings in the caller's hands.
Plan compile_with(const Graph& graph, const std::vector<Value>& outputs, const Device& device, PlannerSettings settings,
                  const std::function<void(const Progress&)>& on_progress = {});

}  // namespace quern::detail
