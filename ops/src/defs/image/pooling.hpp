#pragma once

#include "ops/src/defs/image/windows.hpp"

namespace quern::detail {

struct PoolAttributes : WindowAttributes {
    Pooling kind = Pooling::max;
    void fields(auto visit) { WindowAttributes::fields(visit), visit("kind", kind); }
};

/// Adds a node of the op that `define_pool_gradient` gives.
Gradients pool_gradient(const Backward& call);
OpDefinition define_pool_gradient();

}  // namespace quern::detail
