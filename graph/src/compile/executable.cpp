#include "graph/src/compile/executable.hpp"

#include "graph/src/compile/fit.hpp"
#include "graph/src/compile/tuning_file.hpp"
#include "graph/src/plan/planner.hpp"

namespace quern::detail {

PlannerSettings settings_on(const Device& device, PlanOptions options) {
    const auto placed_layout = [device](const Weight& weight) {
        return Context::of(device).weights().layout_of(weight);
    };
    return {device.capabilities(), std::move(options), {load_tuning(device), placed_layout}};
}

Executable build_executable(const GraphData& graph, const std::vector<int>& outputs, const Device& device,
                            PlannerSettings settings, const ProgressHandler& on_progress, const Inspection& inspect) {
    // These stay on the device from one attempt to the next.
    PlacedWeights weights;
    while (true) {
        Blueprint blueprint = Planner(settings).plan(graph, outputs);
        check_fit(blueprint, device);
        std::optional<Programs> programs = build_programs(blueprint, device, settings.lessons, on_progress);
        if (!programs || (inspect && !inspect(blueprint, settings.lessons))) continue;
        weights = place_weights(blueprint, device, on_progress);
        if (pass_weight_range(blueprint, weights, settings.lessons))
            return {device, std::move(blueprint), std::move(*programs), std::move(weights)};
    }
}

Executable build_executable(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
                            PlannerSettings settings) {
    return build_executable(data_of(graph), checked_outputs(graph, outputs), device, std::move(settings));
}

}  // namespace quern::detail
