#pragma once

#include "quern/graph_file.hpp"
#include "quern/op_registry.hpp"

namespace quern::detail {

/// Gives a weight that the file leaves out.
using FindWeight = std::function<Weight(const std::string& name, Type type, const Extents& shape)>;

/// A graph file that has passed every check. No device has been touched yet.
struct ReadGraph {
    std::uint64_t version = 0;
    LoadedGraph loaded;
    /// What each of its states starts from, if not from zeros.
    std::vector<std::optional<Weight>> state_values{};

    /// Writes those values to the states.
    void fill_states();
};

/// Whether the file starts as a graph file does, or is cut off while it does.
bool is_graph_file(const std::filesystem::path& path);

/// Throws a FileError that starts with the path. With no device, the graph can be looked at but not run.
ReadGraph read_graph(const std::filesystem::path& path, const std::optional<Device>& device,
                     const FindWeight& find_weight, const OpRegistry& registry = OpRegistry::standard(),
                     Location where = Location::current());

}  // namespace quern::detail
