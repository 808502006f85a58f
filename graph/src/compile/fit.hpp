// Whether a plan has room on a device. These are asked before anything is uploaded.
#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// The device's memory less what Quern has taken of it; OpenCL does not tell what others have. The weights and states
/// among `own` that are there already count as free, since a plan of them takes that memory no second time.
std::int64_t free_bytes(const Device& device, const GraphData& graph, const std::vector<int>& own);

/// Throws an OutOfMemoryError if some tensor of the plan is larger than the device's largest buffer.
void check_buffer_sizes(const Blueprint& blueprint);

/// That, and that the whole fits, and that the states are on the device.
void check_fit(const Blueprint& blueprint, const Device& device);

[[noreturn]] void refuse_foreign_state(const Tensor& state);

}  // namespace quern::detail
