#include "quern/op_registry.hpp"

#include "ops/src/core/registry_details.hpp"
#include "runtime/src/base/fail.hpp"

namespace quern {

using namespace detail;

void OpRegistry::add(OpDefinition op) {
    if (ops_.contains(op.name)) fail<ArgumentError>("there is already an op '{}'", op.name);
    if (!op.infer) fail<ArgumentError>("the op '{}' needs `infer`", op.name);
    if (!op.reference && op.variants.empty() && !op.traits->view)
        fail<ArgumentError>("the op '{}' needs a `reference` or a variant", op.name);
    for (const auto& variant : op.variants)
        if (!variant.dispatch)
            fail<ArgumentError>("the variant {} of '{}' needs `dispatch`", variant.full_name(), op.name);
    const std::string name = op.name;
    ops_[name] = std::make_shared<OpDefinition>(std::move(op));
}

void OpRegistry::add_variant(std::string_view op, Variant variant) {
    if (!variant.dispatch) fail<ArgumentError>("the variant {} of '{}' needs `dispatch`", variant.full_name(), op);
    auto& variants = RegistryDetails::op_to_change(*this, op).variants;
    variants.insert(variants.begin(), std::move(variant));
}

const OpDefinition& OpRegistry::operator[](std::string_view name) const {
    const auto found = ops_.find(name);
    if (found == ops_.end()) fail<GraphError>("there is no op '{}'", name);
    return *found->second;
}

const RegistryDetails& RegistryDetails::of(const OpRegistry& registry) {
    return *(registry.details_->policies.empty() ? OpRegistry::standard() : registry).details_;
}

OpDefinition& RegistryDetails::op_to_change(OpRegistry& registry, std::string_view name) {
    const auto op = std::make_shared<OpDefinition>(registry[name]);
    registry.ops_[op->name] = op;
    return *op;
}

std::vector<const OpDefinition*> detail::definitions_of(const OpRegistry& registry) {
    std::vector<const OpDefinition*> all;
    for (const auto& [name, op] : RegistryDetails::ops_of(registry)) all.push_back(op.get());
    return all;
}

}  // namespace quern
