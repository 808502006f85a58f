#pragma once

#include "graph/src/ir/graph_data.hpp"
#include "quern/plan.hpp"

namespace quern::detail {

/// What ranks must agree on.
struct Fingerprint {
    /// The ops, the shapes and the options that change results.
    std::uint64_t graph = 0;
    /// Samples of the weights, which tell two models of one shape apart.
    std::uint64_t weights = 0;
};
Fingerprint fingerprint_of(const GraphData& graph, const std::vector<int>& outputs, const CompileOptions& options);

}  // namespace quern::detail
