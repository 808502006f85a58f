#include <set>

#include "common/os.hpp"
#include "graph/src/files/reader.hpp"
#include "graph/src/ir/graph_data.hpp"
#include "info/commands.hpp"
#include "info/json.hpp"

namespace quern::info {
namespace {

Json tensor_json(const std::string& name, const TensorType& type) {
    Json shape = Json::array();
    for (const Size& size : type.shape)
        shape.push_back(size.is_constant() ? Json(size.value()) : Json(size.to_string()));
    return {{"name", name}, {"type", name_of(type.type)}, {"shape", std::move(shape)}};
}

Json stored_tensor_json(const std::string& name, const TensorType& type, bool stored) {
    Json tensor = tensor_json(name, type);
    tensor["bytes"] = bytes_of(type.type, type.count().value());
    tensor["stored"] = stored;
    return tensor;
}

Json graph_file_json(const std::string& path) {
    std::set<std::uint64_t> left_out;
    const auto leave_out = [&](const std::string& name, Type type, const Extents& shape) {
        Weight never_read = Weight::from_rows(name, type, shape, {});
        left_out.insert(never_read.id());
        return never_read;
    };
    const detail::ReadGraph file = detail::read_graph(programs::path_of(path), std::nullopt, leave_out);
    const detail::GraphData& graph = detail::data_of(file.loaded.graph);

    Json about{
        {"name", path}, {"format", fmt::format("Quern graph v{}", file.version)}, {"metadata", file.loaded.notes}};
    for (const char* list : {"symbols", "inputs", "outputs", "states", "tensors"}) about[list] = Json::array();
    std::map<std::string, int> ops;
    for (const detail::Node& node : graph.nodes) ++ops[node.op->name];
    about["ops"] = ops;
    for (const auto& [id, name, bounds] : graph.symbols)
        about["symbols"].push_back({{"name", name}, {"min", bounds.min}, {"max", bounds.max}});
    for (const auto& [list, values] : {std::pair{"inputs", &file.loaded.inputs}, {"outputs", &file.loaded.outputs}})
        for (const Value& value : *values)
            about[list].push_back(tensor_json(graph.values[value.index()].name, value.tensor_type()));
    for (std::size_t states = 0; const detail::ValueData& value : graph.values) {
        if (value.state)
            about["states"].push_back(
                stored_tensor_json(value.name, value.type, file.state_values[states++].has_value()));
        if (value.weight)
            about["tensors"].push_back(
                stored_tensor_json(value.weight->name(), value.type, !left_out.contains(value.weight->id())));
    }
    return about;
}

void print_tensor_list(std::string_view title, const Json& tensors, std::string_view if_not_stored = "") {
    if (!tensors.empty()) fmt::print("\n{}\n", title);
    for (const Json& tensor : tensors) {
        std::string sizes;
        for (const Json& size : tensor["shape"])
            sizes += (sizes.empty() ? "" : ", ") + (size.is_string() ? printable(size) : to_text(size));
        fmt::print("  {:<44} {}[{}]{}\n", printable(tensor["name"]), printable(tensor["type"]), sizes,
                   tensor.value("stored", true) ? "" : if_not_stored);
    }
}

}  // namespace

void print_graph_file(const std::string& path, bool json) {
    const Json about = graph_file_json(path);
    if (json) return print_json(about);

    int ops = 0;
    for (const Json& count : about["ops"]) ops += count.get<int>();
    fmt::print("{}: {}, {} ops, {} weights, {} states\n", path, printable(about["format"]), ops,
               about["tensors"].size(), about["states"].size());
    if (!about["metadata"].empty()) fmt::print("\nNotes\n");
    for (const auto& note : about["metadata"].items())
        fmt::print("  {:<44} {}\n", printable(note.key()), to_text(note.value()));
    if (!about["symbols"].empty()) fmt::print("\nSymbols\n");
    for (const Json& symbol : about["symbols"])
        fmt::print("  {:<44} {} to {}\n", printable(symbol["name"]), to_text(symbol["min"]), to_text(symbol["max"]));
    print_tensor_list("Inputs", about["inputs"]);
    print_tensor_list("Outputs", about["outputs"]);
    fmt::print("\nOps\n");
    for (const auto& op : about["ops"].items()) fmt::print("  {:<44} {}\n", op.key(), to_text(op.value()));
    print_tensor_list("States", about["states"], ", zeros");
    print_tensor_list("Weights", about["tensors"], ", not in the file");
}

}  // namespace quern::info
