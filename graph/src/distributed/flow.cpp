#include "graph/src/distributed/flow.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/src/passes/canonical/canonical.hpp"
#include "graph/src/plan/planner.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

/// Keeps the first of equal values, in their order.
void drop_repeats(std::vector<int>& values) {
    std::set<int> seen;
    std::erase_if(values, [&](int value) { return !seen.insert(value).second; });
}

GraphData with_split_weights(GraphData graph, std::int64_t buffer_bytes) {
    check_countable(graph);
    split_large_weights(graph, buffer_bytes);
    return graph;
}

}  // namespace

/// Gives nodes to the last of a growing list of pieces.
class Flow::PieceBuilder {
public:
    explicit PieceBuilder(const Flow& flow) : flow_(flow), made_in_(flow.graph().values.size(), nowhere) {}

    void start_piece(int site) {
        const GraphData& whole = flow_.graph();
        reached_.clear();
        pieces.push_back({site, {whole.registry, whole.symbols, whole.values}});
    }

    void add(Node node) {
        for (int& input : node.inputs) input = reach(input);
        for (const int output : node.outputs) made_in_[output] = pieces.size() - 1;
        pieces.back().graph.nodes.push_back(std::move(node));
    }

    void deliver(int value) {
        if (flow_.is_resident(value) || made_in_[value] == nowhere)
            pieces.back().outputs.push_back(reach(value));
        else
            pieces[made_in_[value]].outputs.push_back(value);
    }

    std::vector<Piece> pieces;

private:
    static constexpr std::size_t nowhere = -1;

    /// Makes a value available in the last piece, and gives its number there.
    int reach(int value) {
        Piece& piece = pieces.back();
        if (made_in_[value] == pieces.size() - 1) return value;
        if (flow_.is_resident(value)) return reach_resident(value);
        piece.inputs.push_back(value);
        if (made_in_[value] == nowhere) return value;

        piece.graph.values[value] = {piece.graph.values[value].type, ValueData::Origin::input};
        piece.crossing.push_back(value);
        pieces[made_in_[value]].outputs.push_back(value);
        pieces[made_in_[value]].crossing.push_back(value);
        return value;
    }

    /// Goes back through views and versions to what the last piece has, and makes the views again from there.
    int reach_resident(int value) {
        std::vector<int> way;
        for (; !reached_.contains(value) && made_in_[value] != pieces.size() - 1; value = source_of(value)) {
            if (flow_.live_.producer(value) == nullptr) {
                pieces.back().residents.push_back(reached_[value] = value);
                break;
            }
            way.push_back(value);
        }
        if (reached_.contains(value)) value = reached_[value];
        for (; !way.empty(); way.pop_back()) {
            // An earlier stage has written a version, so that is what this stage finds in the state.
            if (Node node = *flow_.live_.producer(way.back()); node.op->traits->view) {
                node.inputs[0] = std::exchange(value, way.back());
                pieces.back().graph.nodes.push_back(std::move(node));
            }
            reached_[way.back()] = value;
        }
        return value;
    }

    /// What a resident value is a view of, or the version before it.
    int source_of(int value) const {
        const Node& node = *flow_.live_.producer(value);
        return node.inputs[std::ranges::find(node.outputs, value) - node.outputs.begin()];
    }

    const Flow& flow_;
    std::vector<std::size_t> made_in_;
    /// The resident values that the last piece has reached, with their numbers there.
    std::map<int, int> reached_;
};

Flow::Flow(GraphData graph, const std::vector<int>& outputs, std::int64_t buffer_bytes)
    : live_(with_split_weights(std::move(graph), buffer_bytes), outputs), resident_(live_.graph().values.size(), -1) {
    const auto& values = live_.graph().values;
    for (std::size_t i = 0; i < outputs.size(); ++i)
        if (!values[outputs[i]].weight) results_[outputs[i]] = live_.outputs()[i];
    for (int value = 0; value < std::ssize(values); ++value)
        if (values[value].weight || values[value].state) resident_[value] = value;

    for (const Node& node : live_.graph().nodes) {
        std::vector<int>& used = residents_.emplace_back();
        if (node.op->traits->view) {
            resident_[node.outputs[0]] = resident_[node.inputs[0]];
            continue;
        }
        for (const int input : node.inputs)
            if (is_resident(input)) used.push_back(resident_[input]);
        drop_repeats(used);
        for (std::size_t i = 0; i < node.op->updated_inputs; ++i)
            if (live_.is_state(node.inputs[i])) resident_[node.outputs[i]] = resident_[node.inputs[i]];
    }
}

std::int64_t Flow::max_bytes(int value) const {
    const TensorType& type = live_.type(value);
    return size_in_bytes(type.type, type.count()).max();
}

std::vector<int> Flow::residents() const {
    std::set<int> all;
    for (const auto& used : residents_) all.insert(used.begin(), used.end());
    return {all.begin(), all.end()};
}

std::optional<std::size_t> Flow::producer(int value) const {
    const Node* node = live_.producer(live_.stand_in(value));
    if (node == nullptr) return {};
    return node - graph().nodes.data();
}

std::vector<Piece> Flow::pieces(const Assignment& sites) const {
    PieceBuilder builder(*this);
    for (std::size_t node = 0; node < size(); ++node) {
        if (is_resident_view(graph().nodes[node])) continue;
        if (builder.pieces.empty() || builder.pieces.back().site != sites[node]) builder.start_piece(sites[node]);
        builder.add(graph().nodes[node]);
    }
    if (builder.pieces.empty()) builder.start_piece(0);
    for (const auto& [output, value] : results_) builder.deliver(value);
    for (Piece& piece : builder.pieces)
        for (auto* values : {&piece.inputs, &piece.outputs, &piece.crossing}) drop_repeats(*values);
    return std::move(builder.pieces);
}

}  // namespace quern::detail
