#pragma once

#include "graph/src/distributed/flow.hpp"

namespace quern::detail {

/// What a site should hold of the weights and states.
struct Allowance {
    int site = 0;
    /// Relative to the others.
    double share = 1;
    std::int64_t most_bytes = 0;
};

/// Gives each site, in this order, one run of nodes, which may be empty. Of the cuts that come close to the shares,
/// it takes the one at which the fewest bytes cross. If none keeps to `most_bytes`, those stand in for the shares.
Assignment cut_by_memory(const Flow& flow, std::vector<Allowance> allowances);

}  // namespace quern::detail
