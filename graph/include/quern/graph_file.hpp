// Graphs in files, which run with no model code. docs/graph-files.md describes the format.
#pragma once

#include "quern/checkpoint.hpp"
#include "quern/graph.hpp"
#include "quern/weight_file.hpp"

namespace quern {

/// Options of `save_graph`.
struct SaveGraphOptions {
    /// If false, only a weight that its name does not identify is stored, and the others must be given to `load_graph`.
    bool weights = true;
    /// If false, every state of the loaded graph starts as zeros.
    bool state_values = true;
    /// For the app's own use.
    Notes notes{};
};

/// Saves the whole graph, and which of its values are `outputs`. The new file replaces an old one only once it is
/// whole. Throws a FileError, or a GraphError for ops that only gradients and optimisers add.
void save_graph(const std::filesystem::path& path, const Graph& graph, const std::vector<Value>& outputs,
                const SaveGraphOptions& options = {});

/// Options of `load_graph`.
struct LoadGraphOptions {
    /// The weights that the file leaves out, by their names. Their types and shapes must match.
    std::optional<WeightFile> weights{};
    /// For a file that uses an app's own ops. Default: the standard ops.
    const OpRegistry* registry = nullptr;
};

/// A graph from a file, with the handles that building it gave. More ops can be added to it.
struct LoadedGraph {
    /// Ready for `compile`.
    Graph graph;
    /// All are in the order in which they were made or given.
    std::vector<Size> symbols{};
    std::vector<Value> inputs{}, outputs{};
    std::vector<Tensor> states{};
    /// The inputs, the weights and the values that were `named`.
    std::multimap<std::string, Value, std::less<>> values{};
    /// Those that it was saved with.
    Notes notes{};

    /// A value, a symbol or a `named` state's tensor. Each throws an ArgumentError unless exactly one has the name.
    Value operator[](std::string_view name) const;
    Size symbol(std::string_view name) const;
    Tensor state(std::string_view name) const;
};

/// Builds the graph again, with its states on `device`. Its weights are read later, as a WeightFile's are.
/// Whatever is wrong with it is a FileError.
LoadedGraph load_graph(const std::filesystem::path& path, const Device& device, const LoadGraphOptions& options = {},
                       Location where = Location::current());

}  // namespace quern
