#include <fmt/core.h>

#include "graph/src/ir/graph_data.hpp"
#include "quern/graph.hpp"

namespace quern {
namespace {

std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : text) {
        if (c == '"' || c == '\\') result += '\\';
        result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
    return result;
}

}  // namespace

std::string Graph::to_dot() const {
    using Origin = detail::ValueData::Origin;
    const auto& [registry, symbols, values, nodes] = detail::data_of(*this);
    std::string text = "digraph quern {\n  node [shape=box, style=rounded];\n";
    std::vector<std::string> sources(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i].origin == Origin::computed) continue;
        const char* shape = values[i].origin == Origin::input    ? "ellipse"
                            : values[i].origin == Origin::weight ? "note"
                                                                 : "cylinder";
        sources[i] = fmt::format("v{}", i);
        text += fmt::format("  v{} [shape={}, label=\"{}\\n{}\"];\n", i, shape, escaped(values[i].name),
                            escaped(values[i].type.to_string()));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        std::string label = escaped(nodes[i].label);
        for (const int output : nodes[i].outputs) {
            sources[output] = fmt::format("n{}", i);
            label += "\\n" + escaped(values[output].type.to_string());
        }
        text += fmt::format("  n{} [label=\"{}\"];\n", i, label);
        for (const int input : nodes[i].inputs) text += fmt::format("  {} -> n{};\n", sources[input], i);
    }
    return text + "}\n";
}

}  // namespace quern
