#include "graph/src/passes/repeated_indices.hpp"

#include <map>
#include <utility>

#include "graph/src/passes/fusion.hpp"
#include "ops/src/indexing.hpp"

namespace quern::detail {

void resolve_repeated_indices(GraphData& graph) {
    // By their indices, and then by the number of rows that they check those against.
    std::map<int, std::map<std::string, Node>> finders;
    for (Node& write : graph.nodes) {
        if (!is_op(&write, "set_rows") || graph.values[write.inputs[1]].type.count().max() <= 1) continue;
        const int indices = write.inputs[1];
        const TensorType table = graph.values[write.inputs[0]].type;
        Node& finder = finders[indices][table.shape[0].to_string()];
        if (finder.op == nullptr) {
            finder = {&(*graph.registry)["superseded"],
                      Attributes::from(SupersededAttributes{table.type, table.shape}),
                      {indices},
                      {static_cast<int>(graph.values.size())},
                      write.where,
                      write.label};
            graph.values.push_back({{i8, graph.values[indices].type.shape}});
        }
        write.inputs.push_back(finder.outputs[0]);
    }
    if (finders.empty()) return;

    // Each goes as early as it can, where it parts no steps that could run as one kernel.
    const auto add_finders_of = [&](int value) {
        if (const auto found = finders.find(value); found != finders.end())
            for (const auto& [rows, finder] : found->second) graph.nodes.push_back(finder);
    };
    std::vector<Node> nodes = std::exchange(graph.nodes, {});
    for (const auto& [indices, of_indices] : finders)
        if (graph.values[indices].origin != ValueData::Origin::computed) add_finders_of(indices);
    for (Node& node : nodes) {
        const std::vector<int> outputs = graph.nodes.emplace_back(std::move(node)).outputs;
        for (const int output : outputs) add_finders_of(output);
    }
}

}  // namespace quern::detail
