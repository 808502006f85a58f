#include <algorithm>

#include "graph/src/files/reader.hpp"
#include "graph/src/ir/graph_data.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern {

using namespace detail;

Value LoadedGraph::operator[](std::string_view name) const {
    if (const std::size_t count = values.count(name); count != 1)
        fail<ArgumentError>("the graph has {} values named '{}'", count == 0 ? "no" : std::to_string(count), name);
    return values.find(name)->second;
}

Size LoadedGraph::symbol(std::string_view name) const {
    const auto found = std::ranges::find(symbols, name, &Size::to_string);
    if (found == symbols.end()) fail<ArgumentError>("the graph has no symbol '{}'", name);
    return *found;
}

Tensor LoadedGraph::state(std::string_view name) const {
    const auto& tensor = data_of(graph).values[(*this)[name].index()].state;
    if (!tensor) fail<ArgumentError>("the value '{}' is not a state", name);
    return *tensor;
}

LoadedGraph load_graph(const std::filesystem::path& path, const Device& device, const LoadGraphOptions& options,
                       Location where) {
    const auto find_weight = [&](const std::string& name, Type type, const Extents& shape) {
        if (!options.weights)
            fail<FileError>("it leaves out the weight {}, and no weights were given with it", in_quotes(name));
        Weight weight = (*options.weights)[name];
        if (weight.type() != type || weight.shape() != shape)
            fail<FileError>("the weight {} must be {}, but in {} it is {}", in_quotes(name), describe(type, shape),
                            options.weights->name(), describe(weight.type(), weight.shape()));
        return weight;
    };
    ReadGraph file =
        read_graph(path, device, find_weight, options.registry ? *options.registry : OpRegistry::standard(), where);
    file.fill_states();
    return std::move(file.loaded);
}

}  // namespace quern
