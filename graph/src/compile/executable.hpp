#pragma once

#include "graph/src/compile/programs.hpp"
#include "graph/src/compile/weights.hpp"

namespace quern::detail {

/// A blueprint whose programs have been built for a device, and whose weights are there.
struct Executable {
    Device device;
    Blueprint blueprint;
    Programs programs;
    PlacedWeights weights;
};

/// For the device as it is, with its stored tuning and the layouts of the weights that it has.
PlannerSettings settings_on(const Device& device, PlanOptions options = {});

/// Looks at a blueprint whose programs have built, before any weight is uploaded. To turn it down, it adds to the
/// lessons what the next plan must avoid, and returns false.
using Inspection = std::function<bool(const Blueprint&, Lessons&)>;

/// Plans and builds, and plans again without any variant that the device's compiler turns down, that fails the
/// inspection, or that turns out not to hold the range of its weights.
Executable build_executable(const GraphData& graph, const std::vector<int>& outputs, const Device& device,
                            PlannerSettings settings, const ProgressHandler& on_progress = {},
                            const Inspection& inspect = {});
Executable build_executable(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
                            PlannerSettings settings);

}  // namespace quern::detail
