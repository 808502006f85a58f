#include <map>
#include <utility>

#include "graph/src/passes/canonical/canonical.hpp"
#include "graph/src/passes/rewriter.hpp"
#include "ops/src/defs/indexing/indexing.hpp"

namespace quern::detail {

void resolve_repeated_indices(GraphData& graph) {
    // The results of `superseded`, by the indices and the number of rows that it checks those against.
    std::map<std::pair<int, std::string>, int> flags;
    for (Node& node : std::exchange(graph.nodes, {})) {
        if (is_op(&node, "set_rows") && node.inputs.size() == 3 &&
            graph.values[node.inputs[1]].type.count().max() > 1) {
            const int indices = node.inputs[1];
            const TensorType table = graph.values[node.inputs[0]].type;
            const auto [found, is_new] =
                flags.try_emplace({indices, table.shape[0].to_string()}, static_cast<int>(graph.values.size()));
            if (is_new) {
                graph.values.push_back({{i8, graph.values[indices].type.shape}});
                graph.nodes.push_back({&(*graph.registry)["superseded"],
                                       Attributes::from(SupersededAttributes{table.type, table.shape}),
                                       {indices},
                                       {found->second},
                                       node.where,
                                       node.label});
            }
            node.inputs.push_back(found->second);
        }
        graph.nodes.push_back(std::move(node));
    }
}

}  // namespace quern::detail
