#include "graph/src/distributed/fingerprint.hpp"

#include <nlohmann/json.hpp>

#include "ops/src/core/definition.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern::detail {
namespace {

/// Takes numbers, texts, sizes and lists of them, and hashes their CBOR.
class Digest {
public:
    template <class... Fields>
    void add(const Fields&... fields) {
        (add_one(fields), ...);
    }
    std::uint64_t hash() const { return hash_of(cbor_); }

private:
    void add_one(const auto& field) { nlohmann::json::to_cbor(nlohmann::json(field), cbor_); }
    void add_one(const Size& size) { add_one(size.to_string()); }
    void add_one(const Shape& shape) {
        for (const Size& size : shape) add_one(size);
    }

    std::string cbor_;
};

}  // namespace

Fingerprint fingerprint_of(const GraphData& graph, const std::vector<int>& outputs, const CompileOptions& options) {
    Digest structure, samples;
    structure.add(options.precision, outputs);
    for (const Symbol& symbol : graph.symbols) structure.add(symbol.name, symbol.bounds.min, symbol.bounds.max);
    for (const ValueData& value : graph.values) {
        structure.add(value.origin, value.name, value.type.to_string());
        // Machines may round differently when they work a constant out.
        if (value.weight && value.weight->name() != "constant") samples.add(WeightSample::checksum(*value.weight));
    }
    for (const Node& node : graph.nodes) {
        structure.add(node.op->name, node.inputs, node.outputs);
        for (const auto& attribute : node.attributes.entries)
            std::visit([&](const auto& field) { structure.add(attribute.first, field); }, attribute.second);
    }
    return {structure.hash(), samples.hash()};
}

}  // namespace quern::detail
