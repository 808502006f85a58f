#include <algorithm>
#include <bit>

#include "graph/src/distributed/message.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

std::int64_t digest_of(const Message& message) {
    const auto bytes = message.bytes();
    return static_cast<std::int64_t>(hash_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

struct FieldWriter {
    Message& message;

    void operator()(std::int64_t number) const { message.add(number); }
    void operator()(double number) const { message.add(std::bit_cast<std::int64_t>(number)); }
    void operator()(const std::string& text) const { message.add(text); }
    void operator()(const Size& size) const { message.add(size.to_string()); }
    void operator()(const Shape& shape) const { std::ranges::for_each(shape, *this); }
};

}  // namespace

Fingerprint fingerprint_of(const GraphData& graph, const std::vector<int>& outputs, const CompileOptions& options) {
    Message structure, samples;
    structure.add(static_cast<std::int64_t>(options.precision)).add(outputs);
    for (const Symbol& symbol : graph.symbols) structure.add(symbol.name).add(symbol.bounds.min).add(symbol.bounds.max);
    for (const ValueData& value : graph.values) {
        structure.add(static_cast<std::int64_t>(value.origin)).add(value.name).add(value.type.to_string());
        // Machines may round differently when they work a constant out.
        if (value.weight && value.weight->name() != "constant")
            samples.add(std::int64_t{value.weight->sample_checksum()});
    }
    for (const Node& node : graph.nodes) {
        structure.add(node.op->name).add(node.inputs).add(node.outputs);
        for (const auto& [name, field] : node.attributes.entries) std::visit(FieldWriter{structure.add(name)}, field);
    }
    return {digest_of(structure), digest_of(samples)};
}

}  // namespace quern::detail
