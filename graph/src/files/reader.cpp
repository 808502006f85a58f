// Nothing in a file is trusted. Lengths are checked against the file's own before they are used, and the graph is built
// by the calls that an app would make, so it meets the same checks.
#include "graph/src/files/reader.hpp"

#include <functional>

#include "graph/src/files/format.hpp"
#include "graph/src/files/formula.hpp"
#include "graph/src/files/item.hpp"
#include "graph/src/files/sections.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/device/context.hpp"
#include "runtime/src/files/json.hpp"
#include "runtime/src/files/limits.hpp"
#include "runtime/src/formats/format.hpp"
#include "runtime/src/os/os.hpp"

namespace quern::detail {
namespace {

class GraphReader {
public:
    struct Sources {
        std::string path;
        Bytes data;
        FileBytes file;
        Device device;
        const FindWeight& find_weight;
        Location where;
    };

    GraphReader(ReadGraph& result, Sources sources)
        : result_(result), loaded_(result.loaded), graph_(loaded_.graph), sources_(std::move(sources)) {}

    void read(const JsonItem& description) {
        description.allow_only({"notes", "symbols", "nodes", "names", "outputs"});
        for (const auto& [key, note] : description["notes"].entries()) loaded_.notes[key] = note.text();
        add_each(description["symbols"], &GraphReader::add_symbol);
        add_each(description["nodes"], &GraphReader::add_node);
        add_each(description["names"], &GraphReader::add_name);
        loaded_.outputs = values_of(description["outputs"]);
        check_apart(stored_);
        for (const Value& value : values_)
            if (const ValueData& data = data_of(graph_).values[value.index()];
                data.watched || data.weight || data.origin == ValueData::Origin::input)
                loaded_.values.emplace(data.name, value);
    }

private:
    void add_each(const JsonItem& list, void (GraphReader::*add)(const JsonItem&)) {
        for (const JsonItem& item : list.items()) {
            try {
                (this->*add)(item);
            } catch (const GraphError& error) {
                item.refuse(fmt::format("cannot be built: {}", error.what()));
            }
        }
    }

    Value value_of(const JsonItem& item) const {
        const std::int64_t index = item.integer();
        if (index < 0 || index >= std::ssize(values_))
            item.refuse(fmt::format("is {}, but only {} values come before it", index, values_.size()));
        return values_[index];
    }
    std::vector<Value> values_of(const JsonItem& list) const {
        std::vector<Value> values;
        for (const JsonItem& item : list.items()) values.push_back(value_of(item));
        return values;
    }

    Size size_of(const JsonItem& item) const {
        return item.is_text() ? parse_formula(item.text(), data_of(graph_).symbols) : item.integer();
    }
    Shape shape_of(const JsonItem& list) const {
        Shape shape;
        for (const JsonItem& item : list.items()) shape.push_back(size_of(item));
        return shape;
    }
    TensorType type_of(const JsonItem& item) const {
        const std::string_view name = item["type"].text();
        const std::optional<Type> type = type_named(name);
        if (!type) item.refuse(fmt::format("has the type {}, which this Quern lacks", in_quotes(name)));
        return {*type, shape_of(item["shape"])};
    }

    Attributes::Field field_of(const JsonItem& item) const {
        const auto entries = item.entries();
        if (entries.size() != 1) item.refuse("must have one key, which is its kind");
        const auto& [kind, value] = entries[0];
        if (kind == "integer") return value.integer();
        if (kind == "real") return value.real();
        if (kind == "text") return value.text();
        if (kind == "size") return size_of(value);
        if (kind == "shape") return shape_of(value);
        item.refuse("has the unknown kind " + in_quotes(kind));
    }

    void add_symbol(const JsonItem& item) {
        item.allow_only({"name", "min", "max"});
        limits::check(loaded_.symbols.size() + 1, limits::symbols, "symbols");
        loaded_.symbols.push_back(
            graph_.symbol(item["name"].text(), {item["min"].integer(), item["max"].integer()}, sources_.where));
    }

    void add_name(const JsonItem& item) {
        item.allow_only({"value", "name"});
        named(value_of(item["value"]), item["name"].text());
    }

    void add_node(const JsonItem& node) {
        const std::string kind = node["kind"].text();
        if (kind == "input") return add_input(node);
        if (kind == "weight") return add_weight(node);
        if (kind == "state") return add_state(node);
        if (kind == "op") return add_op(node);
        node.refuse("has the unknown kind " + in_quotes(kind));
    }

    void add_input(const JsonItem& node) {
        node.allow_only({"kind", "name", "type", "shape"});
        const auto [type, shape] = type_of(node);
        values_.push_back(loaded_.inputs.emplace_back(graph_.input(node["name"].text(), type, shape, sources_.where)));
    }

    /// A weight or a state, whose sizes are fixed.
    StoredTensor tensor_of(const JsonItem& node, std::string name) const {
        const auto [type, shape] = type_of(node);
        StoredTensor tensor{.name = std::move(name), .type = type};
        for (const Size& size : shape) tensor.shape.push_back(size.value());
        if (const std::string fault = shape_fault(type, shape); !fault.empty()) throw GraphError(fault);
        return tensor;
    }

    std::optional<Weight> stored_values(const JsonItem& node, StoredTensor tensor) {
        const auto offset = node.find("offset");
        if (!offset) return {};
        if (offset->integer() < 0 || offset->integer() % graph_file_alignment != 0)
            offset->refuse(fmt::format("must be zero or a positive multiple of {}", graph_file_alignment));
        tensor.data = locate(tensor, sources_.data, offset->integer(), stored_size(tensor) + sizeof(Checksum));
        return checked_weight(stored_.emplace_back(tensor), sources_.path, sources_.file);
    }

    void add_weight(const JsonItem& node) {
        node.allow_only({"kind", "name", "type", "shape", "offset"});
        const StoredTensor tensor = tensor_of(node, node["name"].text());
        const auto stored = stored_values(node, tensor);
        values_.push_back(
            graph_.weight(stored ? *stored : sources_.find_weight(tensor.name, *tensor.type, tensor.shape)));
    }

    void add_state(const JsonItem& node) {
        node.allow_only({"kind", "type", "shape", "offset"});
        const StoredTensor tensor = tensor_of(node, fmt::format("state {}", loaded_.states.size()));
        result_.state_values.push_back(stored_values(node, tensor));
        values_.push_back(graph_.state(loaded_.states.emplace_back(sources_.device, *tensor.type, tensor.shape)));
    }

    const OpDefinition& definition_of(const JsonItem& node) const {
        const std::string op = node["op"].text();
        try {
            return (*data_of(graph_).registry)[op];
        } catch (const GraphError&) {
            node.refuse(
                fmt::format("uses the unknown op {}, which needs a newer Quern or the registry of the app that "
                            "saved it",
                            in_quotes(op)));
        }
    }

    void add_op(const JsonItem& node) {
        node.allow_only({"kind", "op", "inputs", "attributes", "results"});
        const OpDefinition& definition = definition_of(node);
        const std::string& op = definition.name;
        Attributes attributes = implied_attributes(definition);
        for (const auto& [name, item] : node["attributes"].entries())
            if (!attributes.entries.emplace(name, field_of(item)).second) item.refuse("may not be set in a file");
        check_attributes(definition, attributes);

        const std::vector<Value> made = graph_.apply(op, values_of(node["inputs"]), attributes, sources_.where);
        const std::vector<JsonItem> results = node["results"].items();
        if (results.size() != made.size())
            node.refuse(fmt::format("lists {} results, but {} makes {}", results.size(), op, made.size()));
        for (std::size_t i = 0; i < made.size(); ++i) {
            results[i].allow_only({"type", "shape"});
            if (const TensorType listed = type_of(results[i]); listed != made[i].tensor_type())
                results[i].refuse(
                    fmt::format("is {}, but {} makes {}", listed.to_string(), op, made[i].tensor_type().to_string()));
            values_.push_back(made[i]);
        }
    }

    ReadGraph& result_;
    LoadedGraph& loaded_;
    Graph& graph_;
    Sources sources_;
    /// By their numbers in the file.
    std::vector<Value> values_;
    std::vector<StoredTensor> stored_;
};

}  // namespace

bool is_graph_file(const std::filesystem::path& path) { return starts_as_graph(MappedFile(path).bytes()); }

ReadGraph read_graph(const std::filesystem::path& path, const std::optional<Device>& device,
                     const FindWeight& find_weight, const OpRegistry& registry, Location where) {
    const auto file = std::make_shared<const ReadableFile>(path);
    const MappedFile mapping(*file);
    try {
        const auto [version, description, data] = sections_of(mapping.bytes());
        ReadGraph result{version, {Graph(registry)}};
        // A tensor asks nothing of its device until it is used.
        GraphReader(result, {utf8_of(path),
                             data,
                             {mapping.bytes(), std::bind_front(&ReadableFile::read, file)},
                             device.value_or(Context::no_device()),
                             find_weight,
                             where})
            .read({parse_json(as_text(description), "description"), ""});
        return result;
    } catch (const FileError& error) {
        fail<FileError>("{}: {}", utf8_of(path), error.what());
    }
}

void ReadGraph::fill_states() {
    for (std::size_t i = 0; i < state_values.size(); ++i)
        if (state_values[i]) loaded.states[i].write(state_values[i]->bytes());
}

}  // namespace quern::detail
