#include "ops/src/core/registry_details.hpp"

namespace quern::detail {

const RegistryDetails& RegistryDetails::of(const OpRegistry& registry) {
    return *(registry.details_ ? registry : OpRegistry::standard()).details_;
}

RegistryDetails& RegistryDetails::to_change(OpRegistry& registry) {
    auto& details = registry.details_;
    details = details ? std::make_shared<RegistryDetails>(*details) : std::make_shared<RegistryDetails>();
    return *details;
}

OpDefinition& RegistryDetails::op_to_change(OpRegistry& registry, std::string_view name) {
    const auto op = std::make_shared<OpDefinition>(registry[name]);
    registry.ops_[op->name] = op;
    return *op;
}

void set_traits(OpRegistry& registry, const std::string& op, const OpTraits& traits) {
    RegistryDetails::to_change(registry).traits[op] = traits;
}

const OpTraits& traits_of(const OpRegistry& registry, const OpDefinition& op) {
    static const OpTraits usual;
    const auto& traits = RegistryDetails::of(registry).traits;
    const auto found = traits.find(op.name);
    return found == traits.end() ? usual : found->second;
}

}  // namespace quern::detail
