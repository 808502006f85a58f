// Kernels that make several passes over each row of their first input, such as norms and softmax, and what other
// families build theirs from. See kernels/generic/rows/row.cl.
#pragma once

#include "ops/src/defs/rows/rows.hpp"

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

/// Passes the gain, the bias, the addend and eps, for kernels/lib/rows/affine.cl.
void pass_norm(Launch& launch, const NormAttributes& norm, const NormInputs<Operand>& in);
/// The same for a call of a norm. `unit_length` is for the L2 norm.
void pass_norm(Launch& launch, const Call& call, bool unit_length);
void pass_softmax(Launch& launch, const Call& call);

/// Each op with its variant. They take every option, and so does a variant that only reshapes their launches.
std::vector<std::pair<std::string_view, Variant>> generic_row_variants();

}  // namespace quern::detail
