#pragma once

#include "quern/launch.hpp"

namespace quern::detail {

/// Passes `indices` and `table_rows`, and lets the launch use `checked_index` from kernels/lib/index.cl.
void pass_indices(Launch& launch, Workspace& workspace, const Operand& indices, const Operand& table,
                  int batch_axes = 0);

/// With the result of `superseded`, `checked_index` is negative for a row that a later one replaces.
inline void pass_superseded(Launch& launch, const Operand& superseded) {
    launch.define("SKIPS_SUPERSEDED", 1).pass("superseded", superseded.address);
}

}  // namespace quern::detail
