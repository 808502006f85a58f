// The parts of `compile` for one device, which each stage of a plan for several goes through too.
#pragma once

#include "graph/src/run/device_plan.hpp"

namespace quern::detail {

PlannerSettings settings_on(const Device& device, const CompileOptions& options);

/// Plans with the layouts of the weights that the device already has.
Blueprint plan_on(const Device& device, const GraphData& graph, const std::vector<int>& outputs,
                  PlannerSettings settings);

std::unique_ptr<DevicePlan> build_on(const Device& device, const GraphData& graph, const std::vector<int>& outputs,
                                     PlannerSettings settings, const std::function<void(const Progress&)>& on_progress);

}  // namespace quern::detail
