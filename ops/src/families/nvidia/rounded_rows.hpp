// Rows in 16 bits, for the dense product. See runtime/src/formats/rounding.hpp and kernels/nvidia/rounded.cl.
#pragma once

#include "ops/src/core/traits.hpp"

namespace quern::detail::nvidia {

/// A team of kernels/nvidia/round_rows.cl keeps a row that it norms in its registers.
constexpr std::int64_t most_normed_columns = 32768;

/// Passes `name`_halves and `name`_rows, and any `name`_bands or `name`_peaks, for values rounded at `start`.
void pass_rounded(Launch& launch, const std::string& name, const Address& start, const Rounding& rounding);
/// For a kernel whose result may be wanted rounded. It stores y as it is if Y_PLAIN, and in the type Y_HALF if
/// Y_ROUNDED, with bands if Y_BANDS, or if Y_WOVEN, with peaks if Y_PEAKS.
void pass_result_forms(Launch& launch, const Operand& y);

/// A launch of kernels/nvidia/round_rows.cl, which still lacks its x and its result.
Launch round_rows_launch(const Size& rows, std::int64_t columns, bool normed);

}  // namespace quern::detail::nvidia
