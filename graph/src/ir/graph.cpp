#include "quern/graph.hpp"

#include <algorithm>
#include <atomic>
#include <set>
#include <unordered_map>

#include "graph/src/ir/graph_data.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/memory/tensor_storage.hpp"

namespace quern {

using namespace detail;
using Origin = ValueData::Origin;

struct Graph::Contents {
    GraphData data;
    std::unordered_map<std::uint64_t, int> weights{};
    std::unordered_map<const TensorStorage*, int> states{};
    /// By their bytes.
    std::map<std::vector<std::byte>, int> constants{};
    /// For each version of a state and each view of one, that version.
    std::unordered_map<int, int> versions{};
    std::set<int> overwritten{};
    std::set<std::string> symbol_names{};

    int add(ValueData value) {
        data.values.push_back(std::move(value));
        return static_cast<int>(data.values.size()) - 1;
    }

    void check(const TensorType& type) const {
        if (const auto fault = shape_fault(type.type, type.shape); !fault.empty()) throw GraphError(fault);
        for (const auto& size : type.shape) check(size);
    }

    void check(const Size& size) const {
        for (const auto& symbol : symbols_in(size))
            if (!std::ranges::binary_search(data.symbols, symbol.id, {}, &Symbol::id))
                fail<GraphError>("the symbol '{}' belongs to another graph", symbol.name);
    }

    std::vector<TensorType> infer(Node& node) const {
        Inference inference{node.attributes, {}};
        for (const int input : node.inputs) inference.inputs.push_back(data.values[input].type);
        auto outputs = node.op->infer(inference);
        if (outputs.empty()) throw GraphError("its `infer` gave no outputs");
        if (const std::size_t updated = node.op->updated_inputs;
            updated > std::min(outputs.size(), node.inputs.size()) ||
            !std::equal(outputs.begin(), outputs.begin() + updated, inference.inputs.begin()))
            throw GraphError("an output that updates an input must have that input's type and shape");
        for (const auto& output : outputs) check(output);
        for (const auto& [name, field] : node.attributes.entries)
            if (const auto* size = std::get_if<Size>(&field)) check(*size);
        // Two negative sizes would make a count that looks right.
        for (const auto& types : {std::span<const TensorType>(inference.inputs), {outputs}})
            for (const TensorType& type : types)
                for (const Size& size : type.shape)
                    if (size.min() < 0) inference.require(0, size, type.to_string() + " has a negative size");
        for (std::set<int> written; const int input : std::span(node.inputs).first(node.op->updated_inputs))
            if (versions.contains(input) &&
                (overwritten.contains(versions.at(input)) || !written.insert(versions.at(input)).second))
                throw GraphError(
                    "this version of the state has been written already; write to the result of that write");
        node.requirements = *inference.requirements;
        return outputs;
    }

    void track_versions(const Node& node) {
        if (node.op->traits->view && versions.contains(node.inputs[0]))
            versions.emplace(node.outputs[0], versions.at(node.inputs[0]));
        for (std::size_t i = 0; i < node.op->updated_inputs; ++i) {
            if (!versions.contains(node.inputs[i])) continue;
            overwritten.insert(versions.at(node.inputs[i]));
            versions[node.outputs[i]] = node.outputs[i];
        }
    }
};

Graph::Graph() : Graph(OpRegistry::standard()) {}
Graph::Graph(const OpRegistry& registry)
    : contents_(std::make_unique<Contents>(Contents{{std::make_shared<OpRegistry>(registry)}})) {}
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph::Contents& Graph::contents() const {
    if (!contents_) throw GraphError("this graph has been moved from");
    return *contents_;
}

GraphData& GraphAccess::data(const Graph& graph) { return graph.contents().data; }

Value Graph::value_at(int index) const { return make_value(index, contents().data.values[index].type); }

Size Graph::symbol(std::string name, Bounds bounds, Location where) {
    static std::atomic<std::uint64_t> next_id;
    auto& symbols = contents().data.symbols;
    if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
        reject(where, "symbol", "a name cannot hold control characters");
    if (bounds.min < 0 || bounds.max < bounds.min)
        reject(where, "symbol", "'{}' needs 0 <= min <= max, not min {} and max {}", name, bounds.min, bounds.max);
    // Plans and graph files tell sizes apart by their text.
    if (name.find_first_not_of("0123456789 ") != 0 || name.ends_with(' ') ||
        name.find_first_of("+-*/(),") != std::string::npos)
        reject(where, "symbol", "the name '{}' could be read as a number or a formula", name);
    if (!contents().symbol_names.insert(name).second) reject(where, "symbol", "the name '{}' is taken", name);
    return size_of(symbols.emplace_back(Symbol{++next_id, std::move(name), bounds}));
}

Value Graph::input(std::string name, Type type, Shape shape, Location where) {
    ValueData value{{type, std::move(shape)}, Origin::input, std::move(name)};
    try {
        contents().check(value.type);
    } catch (const GraphError& error) {
        reject(where, fmt::format("input '{}'", value.name), "{}", error.what());
    }
    return value_at(contents().add(std::move(value)));
}

Value Graph::weight(const Weight& weight) {
    auto& known = contents().weights;
    if (!known.contains(weight.id()))
        known[weight.id()] =
            contents().add({{weight.type(), to_shape(weight.shape())}, Origin::weight, weight.name(), weight});
    return value_at(known[weight.id()]);
}

Value Graph::constant(const std::vector<float>& values) {
    auto& known = contents().constants;
    const auto bytes = encode(f32, values);
    if (!known.contains(bytes)) known[bytes] = weight(Weight("constant", f32, {std::ssize(values)}, values)).index();
    return value_at(known[bytes]);
}

void Graph::set_name(const Value& value, std::string&& name) {
    ValueData& named = contents().data.values[value.index()];
    named.name = std::move(name);
    named.watched = true;
}

bool GraphAccess::is_state(const Graph& graph, const Value& value) {
    return graph.contents().versions.contains(value.index());
}

Value Graph::state(const Tensor& tensor) {
    if (TensorStorage::of(tensor).is_read_only())
        fail<GraphError>("the tensor {} cannot be a state: its buffer is read-only",
                         describe(tensor.type(), tensor.shape()));
    auto& known = contents().states;
    if (known.contains(&TensorStorage::of(tensor))) return value_at(known[&TensorStorage::of(tensor)]);
    const int index = contents().add({{tensor.type(), to_shape(tensor.shape())}, Origin::state, "state", {}, tensor});
    known[&TensorStorage::of(tensor)] = contents().versions[index] = index;
    return value_at(index);
}

std::vector<Value> Graph::apply(std::string_view op, std::vector<Value> inputs, Attributes attributes, Location where) {
    Node node{.attributes = std::move(attributes), .where = where, .label = std::string(op)};
    std::vector<TensorType> types;
    try {
        node.op = &(*contents().data.registry)[op];
        for (const auto& input : inputs) {
            if (input.graph_id() != id())
                fail<GraphError>("the operand {} belongs to another graph", input.tensor_type());
            node.inputs.push_back(input.index());
        }
        types = contents().infer(node);
    } catch (const GraphError& error) {
        reject(where, op, "{}", error.what());
    }
    std::vector<Value> outputs;
    outputs.reserve(types.size());
    for (auto& type : types) outputs.push_back(value_at(node.outputs.emplace_back(contents().add({std::move(type)}))));
    contents().track_versions(node);
    contents().data.nodes.push_back(std::move(node));
    return outputs;
}

}  // namespace quern
