#include <cmath>

#include "graph/src/files/format.hpp"
#include "graph/src/files/formula.hpp"
#include "ops/src/core/definition.hpp"
#include "quern/graph_file.hpp"
#include "runtime/src/base/checksum.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/files/json.hpp"
#include "runtime/src/files/limits.hpp"
#include "runtime/src/files/writers.hpp"
#include "runtime/src/memory/tensor_storage.hpp"
#include "runtime/src/os/os.hpp"

namespace quern {
namespace detail {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// A graph's description, and the tensors that go into the data section.
class GraphDescriber {
public:
    GraphDescriber(const GraphData& graph, const SaveGraphOptions& options) : graph_(graph), options_(options) {
        for (const ValueData& value : graph.values)
            if (value.weight) ++weight_names_[value.weight->name()];
    }

    std::string describe(const std::vector<int>& outputs) {
        OrderedJson symbols = OrderedJson::array(), names = OrderedJson::array();
        for (const auto& [id, name, bounds] : graph_.symbols)
            symbols.push_back({{"name", name}, {"min", bounds.min}, {"max", bounds.max}});
        std::vector<std::string> nodes;
        auto node = graph_.nodes.begin();
        for (int index = 0; index < std::ssize(graph_.values); ++index) {
            const ValueData& value = graph_.values[index];
            if (value.origin != ValueData::Origin::computed)
                nodes.push_back(source(value).dump());
            else if (node != graph_.nodes.end() && node->outputs[0] == index)
                nodes.push_back(op(*node++).dump());
            if (value.watched) names.push_back({{"value", index}, {"name", value.name}});
        }
        // A line for each node, so that a pager or a diff can show it.
        return fmt::format(
            "{{\n\"notes\":{},\n\"symbols\":{},\n\"nodes\":[\n{}\n],\n\"names\":{},\n\"outputs\":{}\n}}\n",
            OrderedJson(options_.notes).dump(), symbols.dump(), join(nodes, ",\n"), names.dump(),
            OrderedJson(outputs).dump());
    }

    std::vector<Weight> tensors;
    std::int64_t data_bytes = 0;

private:
    OrderedJson json_of(std::int64_t number) const { return number; }
    OrderedJson json_of(double number) const {
        if (std::isfinite(number)) return number;
        return std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
    }
    OrderedJson json_of(const std::string& text) const { return text; }
    OrderedJson json_of(const Size& size) const {
        if (size.is_constant()) return size.value();
        std::string formula = size.to_string();
        if (parse_formula(formula, graph_.symbols) != size) fail<GraphError>("the size {} does not read back", formula);
        return formula;
    }
    OrderedJson json_of(const Shape& shape) const {
        OrderedJson sizes = OrderedJson::array();
        for (const Size& size : shape) sizes.push_back(json_of(size));
        return sizes;
    }
    OrderedJson json_of(const TensorType& type) const {
        return {{"type", name_of(type.type)}, {"shape", json_of(type.shape)}};
    }

    bool is_stored(const ValueData& value) const {
        if (value.state) return options_.state_values && TensorStorage::of(*value.state).is_allocated();
        if (!value.weight) return false;
        const std::string& name = value.weight->name();
        return options_.weights || name.empty() || name == "constant" || weight_names_.at(name) > 1;
    }

    OrderedJson source(const ValueData& value) {
        OrderedJson node{{"kind", value.weight ? "weight" : value.state ? "state" : "input"}};
        if (!value.state) node["name"] = value.weight ? value.weight->name() : value.name;
        node.update(json_of(value.type));
        if (is_stored(value)) {
            node["offset"] = data_bytes;
            data_bytes += part_bytes(bytes_of(value.type.type, value.type.count().value()));
            tensors.push_back(value.weight ? *value.weight : weight_reading("state", *value.state));
        }
        return node;
    }

    OrderedJson op(const Node& node) const {
        const Attributes implied = implied_attributes(*node.op);
        check_attributes(*node.op, node.attributes);
        OrderedJson attributes = OrderedJson::object(), results = OrderedJson::array();
        for (const auto& [name, field] : node.attributes.entries) {
            if (const auto usual = implied.entries.find(name); usual == implied.entries.end())
                attributes[name][std::string(attribute_kinds[field.index()])] =
                    std::visit([this](const auto& value) { return json_of(value); }, field);
            else if (usual->second != field)
                reject(node.where, node.label, "only fusion may set the attribute '{}'", name);
        }
        for (const int output : node.outputs) results.push_back(json_of(graph_.values[output].type));
        return {{"kind", "op"},
                {"op", node.op->name},
                {"inputs", node.inputs},
                {"attributes", std::move(attributes)},
                {"results", std::move(results)}};
    }

    const GraphData& graph_;
    const SaveGraphOptions& options_;
    std::map<std::string, int> weight_names_;
};

/// Writes a file's parts, each with its checksum: the head with the description, and then each tensor.
class PartWriter {
public:
    explicit PartWriter(AtomicFile& file) : file_(file) {}

    void write(Bytes piece) {
        file_.write(piece);
        checksum_ = crc32_of(piece, checksum_);
        bytes_ += std::ssize(piece);
    }
    void finish() {
        std::string end(as_text(std::as_bytes(std::span(&checksum_, 1))));
        end.resize(part_bytes(bytes_) - bytes_);
        file_.write(end);
        checksum_ = 0;
        bytes_ = 0;
    }

private:
    AtomicFile& file_;
    Checksum checksum_ = 0;
    std::int64_t bytes_ = 0;
};

}  // namespace
}  // namespace detail

using namespace detail;

void save_graph(const std::filesystem::path& path, const Graph& graph, const std::vector<Value>& outputs,
                const SaveGraphOptions& options) {
    std::vector<int> indices;
    for (const Value& output : outputs) {
        if (output.graph_id() != graph.id())
            fail<GraphError>("save_graph: the output {} belongs to another graph", output.tensor_type());
        indices.push_back(output.index());
    }
    GraphDescriber describer(data_of(graph), options);
    std::string description;
    try {
        description = describer.describe(indices);
    } catch (const nlohmann::json::type_error& error) {
        fail<GraphError>("save_graph: names, notes and attributes must be UTF-8: {}", error.what());
    }
    try {
        limits::check(data_of(graph).symbols.size(), limits::symbols, "symbols");
        check_json(description, "description");
    } catch (const FileError& error) {
        fail<GraphError>("save_graph: the file could not be read again: {}", error.what());
    }

    const GraphFileHead head{graph_file_version, description.size(), static_cast<std::uint64_t>(describer.data_bytes)};
    AtomicFile file(path);
    PartWriter part(file);
    part.write(std::as_bytes(std::span(graph_file_magic)));
    part.write(std::as_bytes(std::span(&head, 1)));
    part.write(std::as_bytes(std::span(description)));
    part.finish();
    for (const Weight& tensor : describer.tensors) {
        for_each_piece(tensor, [&](Bytes piece) { part.write(piece); });
        part.finish();
    }
    file.commit();
}

}  // namespace quern
