// Launches of kernels that make several passes over each row of their first input. See kernels/generic/rows/row.cl.
#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// One launch in which no row is cut into pieces. It passes `x` and `y`.
Launch whole_rows_launch(const Call& call, std::string file, std::string function, std::int64_t lanes);
/// That, or for long rows, a launch that measures their pieces and one that finishes them.
std::vector<Launch> row_launches(const Call& call, Workspace& workspace, std::string file, std::string function,
                                 std::int64_t lanes);
/// As `row_launches`, but fit to be stages of a persistent kernel if the device has those and the rows are few. The
/// function must start with AWAIT_INPUTS().
std::vector<Launch> row_stages(const Call& call, Workspace& workspace, std::string file, std::string function,
                               std::int64_t lanes);

/// The variants of a norm or softmax: these two, and each GPU family's form of `generic`.
std::vector<Variant> row_variants(const Variant& cpu, const Variant& generic);

}  // namespace quern::detail
