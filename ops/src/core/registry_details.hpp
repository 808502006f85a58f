// What a registry knows beyond what apps can tell it.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

struct RegistryDetails {
    std::map<Family, Policy> policies;

    /// A registry that an app has built from nothing has the standard one's.
    static const RegistryDetails& of(const OpRegistry& registry);
    /// Copies of the registry do not see the change.
    static RegistryDetails& to_change(OpRegistry& registry) { return registry.details_.to_change(); }
    static OpDefinition& op_to_change(OpRegistry& registry, std::string_view name);
    static const auto& ops_of(const OpRegistry& registry) { return registry.ops_; }
};

}  // namespace quern::detail
