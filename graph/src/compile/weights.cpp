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

bool pass_weight_range(const Blueprint& blueprint, WeightStore& store, PlannerSettings& settings) {
    bool passed = true;
    for (const StepList& list : blueprint.lists) {
        const auto fits = [&](const Operand& input) {
            if (!input.layout.is_tiled()) return true;
            const auto& weight = blueprint.graph.values[list.storages[input.address.storage].owner].weight;
            return !weight || suits_f16(store.find(*weight, input.layout)->greatest_scale);
        };
        for (const Step& step : list.steps) {
            const Task& task = list.tasks[step.task];
            if (!step.launch.decodes_to_f16 || std::ranges::all_of(task.inputs, fits)) continue;
            settings.excluded.emplace(kind_of_call(task, *task.variant), "cannot hold the weights' range in f16");
            passed = false;
        }
    }
    return passed;
}

}  // namespace quern::detail
