// Launches of the CPU's kernels that walk rows of any length and alignment. See kernels/cpu/runs.cl.
#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// Whether the device is a CPU, and x's rows are dense and long enough to outweigh their ends.
bool suits_cpu_runs(const Capabilities& device, const Operand& x);

/// A launch of a function that fills y through kernels/cpu/fill.cl.
Launch cpu_fill_launch(const Capabilities& device, std::string file, std::string function, const Operand& y);

/// A launch whose items are the rows of the first input. It passes `x` and `y`.
Launch cpu_rows_launch(const Call& call, std::string file, std::string function);
/// Why that would not suit the call, or nothing.
std::string declines_cpu_rows(const Call& call);

}  // namespace quern::detail
