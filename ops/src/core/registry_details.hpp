// What a registry knows beyond what apps can tell it.
#pragma once

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/policy.hpp"

namespace quern::detail {

/// What the planner knows of one of Quern's own ops.
struct OpTraits {
    /// Whether its output is its input, byte for byte.
    bool is_copy = false;
    /// The rank of the weights that it can read in tiles. Experts are tiled as one matrix of all their rows.
    int tiled_rank = 2;
    /// For an op that fusion makes or extends.
    Decomposition decomposition{};
};

struct RegistryDetails {
    std::map<Family, Policy> policies;
    std::map<std::string, OpTraits, std::less<>> traits;

    static const RegistryDetails& of(const OpRegistry& registry);
    /// Copies of the registry do not see the change.
    static RegistryDetails& to_change(OpRegistry& registry);
    static OpDefinition& op_to_change(OpRegistry& registry, std::string_view name);
};

void set_traits(OpRegistry& registry, const std::string& op, const OpTraits& traits);
const OpTraits& traits_of(const OpRegistry& registry, const OpDefinition& op);

}  // namespace quern::detail
