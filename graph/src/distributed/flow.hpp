#pragma once

#include "graph/src/passes/rewriter.hpp"

namespace quern::detail {

/// The graph of one stage. Its values have the numbers that they have in the whole.
struct Piece {
    /// The device that runs it, by its place in the caller's list or by its rank.
    int site = 0;
    GraphData graph;
    /// The plan's own inputs and outputs among them, and those that cross.
    std::vector<int> inputs{}, outputs{};
    /// Those that come from an earlier stage or go to a later one.
    std::vector<int> crossing{};
    /// The weights and states that it uses.
    std::vector<int> residents{};
};

/// For each node of a `Flow`, its site.
using Assignment = std::vector<int>;

/// A graph's needed nodes in an order in which they can run, as it matters for cutting them into stages.
///
/// Weights and states are *resident*: they never cross between stages, and nor do their views and versions. A stage
/// makes the views that it needs by itself.
class Flow {
public:
    /// Matrices larger than `buffer_bytes` are split first, so that a cut may fall between their parts.
    Flow(GraphData graph, const std::vector<int>& outputs, std::int64_t buffer_bytes);

    const GraphData& graph() const { return live_.graph(); }
    std::size_t size() const { return graph().nodes.size(); }
    /// For each output of the plan that is not a weight, the value that holds it.
    const std::map<int, int>& results() const { return results_; }

    /// At the largest sizes.
    std::int64_t max_bytes(int value) const;
    bool is_resident(int value) const { return resident_[value] >= 0; }
    /// The weights and states that a node works on. A view works on none.
    const std::vector<int>& residents_of(std::size_t node) const { return residents_[node]; }
    /// Those of all nodes, each once.
    std::vector<int> residents() const;
    /// The node that makes a value, if any does.
    std::optional<std::size_t> producer(int value) const;

    /// A piece for each run of nodes with one site. There is at least one.
    std::vector<Piece> pieces(const Assignment& sites) const;

private:
    class PieceBuilder;
    bool is_resident_view(const Node& node) const { return node.op->traits->view && is_resident(node.inputs[0]); }

    Rewriter live_;
    std::map<int, int> results_;
    /// For each value, the weight or state that it lies in, or -1.
    std::vector<int> resident_;
    std::vector<std::vector<int>> residents_;
};

}  // namespace quern::detail
