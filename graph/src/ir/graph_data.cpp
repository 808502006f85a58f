#include "graph/src/ir/graph_data.hpp"

namespace quern::detail {

void substitute(Attributes& attributes, std::uint64_t symbol, const Size& replacement) {
    for (auto& [name, field] : attributes.entries) {
        if (auto* size = std::get_if<Size>(&field)) *size = substituted(*size, symbol, replacement);
        if (auto* shape = std::get_if<Shape>(&field))
            for (auto& size : *shape) size = substituted(size, symbol, replacement);
    }
}

bool GraphData::is_plain_copy(const Node& node) const {
    return node.op->name == "cast" && values[node.inputs[0]].type.type == values[node.outputs[0]].type.type;
}

void GraphData::substitute(std::uint64_t symbol, const Size& replacement) {
    for (auto& value : values)
        for (auto& size : value.type.shape) size = substituted(size, symbol, replacement);
    for (auto& node : nodes) detail::substitute(node.attributes, symbol, replacement);
}

}  // namespace quern::detail
