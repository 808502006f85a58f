#include "graph/src/compile/weights.hpp"

#include <algorithm>

#include "graph/src/plan/selection.hpp"

namespace quern::detail {
namespace {

/// Above this range a value could overflow. Below it, the least step of f16 would be over 1% of the greatest scale.
bool suits_f16(float greatest_scale) {
    return greatest_scale == 0 || (greatest_scale >= 0x1p-17F && greatest_scale <= 255);
}

}  // namespace

PlacedWeights place_weights(const Blueprint& blueprint, const Device& device, const ProgressHandler& on_progress) {
    std::vector<LaidOutWeight> wanted;
    Progress progress{"placing weights"};
    for (const auto& [value, layout] : blueprint.weights)
        if (const auto& weight = blueprint.graph.values[value].weight)
            progress.total += wanted.emplace_back(LaidOutWeight{*weight, layout}).bytes();
    const auto handles =
        Context::of(device).weights().place(wanted, shared_buffer_bytes(blueprint.device), [&](std::int64_t bytes) {
            progress.done += bytes;
            if (on_progress) on_progress(progress);
        });
    PlacedWeights placed;
    for (const auto& [value, layout] : blueprint.weights) placed.emplace(value, handles[placed.size()]);
    return placed;
}

bool pass_weight_range(const Blueprint& blueprint, const PlacedWeights& weights, Lessons& lessons) {
    bool passed = true;
    for (const StepList& list : blueprint.lists) {
        const auto fits = [&](const Operand& input) {
            return !input.layout->is_tiled() ||
                   suits_f16(weights.at(list.storages[input.address.storage].owner)->greatest_scale);
        };
        for (const Step& step : list.steps) {
            const Task& task = list.tasks[step.task];
            if (!step.launch.traits->decodes_to_f16 || std::ranges::all_of(task.inputs, fits)) continue;
            lessons.excluded.emplace(kind_of_call(task, *task.variant), "cannot hold the weights' range in f16");
            passed = false;
        }
    }
    return passed;
}

}  // namespace quern::detail
