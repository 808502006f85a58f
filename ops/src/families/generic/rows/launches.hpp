// Launches of kernels that make several passes over each row of their first input. See kernels/generic/rows/row.cl.
#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// The numbers are those of kernels/generic/rows/row.cl.
enum class RowPhase : std::uint8_t { whole, measure, finish, both };

/// The columns of a piece, or zero if rows are better left whole. `row_vectors` is the policy's.
std::int64_t piece_columns_for(const Capabilities& device, std::int64_t row_vectors, const Operand& x,
                               std::int64_t lanes);

/// One launch in which no row is cut into pieces. It passes `x` and `y`.
Launch whole_rows_launch(const Call& call, const Workspace& workspace, std::string file, std::string function,
                         std::int64_t lanes);
/// That, or for long rows, a launch that measures their pieces and one that finishes them.
std::vector<Launch> row_launches(const Call& call, Workspace& workspace, std::string file, std::string function,
                                 std::int64_t lanes);
/// As `row_launches`, but fit to be links of a persistent kernel if the device has those and the rows are few. The
/// function must start with AWAIT_INPUTS().
std::vector<Launch> row_links(const Call& call, Workspace& workspace, std::string file, std::string function,
                              std::int64_t lanes);

}  // namespace quern::detail
