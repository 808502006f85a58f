#include "graph/src/files/format.hpp"

#include <algorithm>

#include "ops/src/product/product.hpp"
#include "runtime/src/fail.hpp"

namespace quern::detail {

namespace {

/// The internal ops that public functions add to a graph. The others belong to fusion or to training. They trust the
/// code that makes them, and must stay free to change.
constexpr std::array saved_internal_ops{"dequantize", "map", "quantize"};

}  // namespace

Attributes implied_attributes(const OpDefinition& definition) {
    const std::string& op = definition.name;
    if (definition.internal && std::ranges::count(saved_internal_ops, op) == 0)
        fail<GraphError>(
            "the op '{}' is internal, and has no form in a file; add gradients and optimisers after loading", op);
    if (op == "mul_mat" || op == "mul_mat_id") return Attributes::from(ProductAttributes{.routed = op == "mul_mat_id"});
    if (op != "rms_norm" && op != "layer_norm" && op != "l2_norm") return {};
    Attributes attributes = Attributes::from(NormAttributes{.centered = op == "layer_norm"});
    attributes.entries.erase("eps");
    return attributes;
}

}  // namespace quern::detail
