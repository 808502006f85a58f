#include "graph/src/plan/chains/unit_shares.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

/// Its other inputs must be weights. The memory of any other might go to a neighbour's result, which would then wait.
bool is_product_of_one_row(const StepList& list, const Task& task) {
    if (task.node.op->name != "mul_mat" || task.variant == nullptr || !task.variant->traits->built_in) return false;
    const auto is_weight = [&](const Operand& x) {
        return list.storages[x.address.storage].kind == Storage::Kind::weight;
    };
    return rows_of(task.outputs[0].shape) == 1 && std::ranges::all_of(std::span(task.inputs).subspan(1), is_weight);
}

/// The values of its weights.
double work_of(const Task& task) {
    double values = 0;
    for (const Operand& weight : std::span(task.inputs).subspan(1))
        if (weight.rank() == 2) values += static_cast<double>(count_of(weight.shape).max());
    return values;
}

/// Gives each task a unit, and each further unit to the task whose units then have the most work.
std::vector<std::int64_t> divide_units(std::span<const Task> tasks, std::int64_t units) {
    std::vector<double> works(tasks.size());
    std::ranges::transform(tasks, works.begin(), work_of);
    std::vector<double> loads = works;
    std::vector<std::int64_t> shares(tasks.size(), 1);
    for (std::int64_t given = std::ssize(tasks); given < units; ++given) {
        const auto busiest = std::ranges::max_element(loads) - loads.begin();
        loads[busiest] = works[busiest] / static_cast<double>(++shares[busiest]);
    }
    return shares;
}

bool runs_on(const Task& task, std::int64_t units, const PlannerSettings& settings) {
    Capabilities part = settings.device;
    part.compute_units = units;
    const Call call{task.node.attributes, task.inputs, task.outputs, part, settings.options.precision};
    return !task.variant->declines || task.variant->declines(call).empty();
}

}  // namespace

std::vector<std::int64_t> unit_shares(const StepList& list, const Policy& policy, const PlannerSettings& settings) {
    // With more, a share could be far from even.
    constexpr std::size_t most_sharing = 4, least_units_each = 8;
    // Larger products gain little, and would lose much if they ended up in no chain.
    constexpr double most_work = 0x1p26;
    const std::int64_t units = settings.device.compute_units;
    std::vector<std::int64_t> shares(list.tasks.size(), units);
    const std::optional<Chaining> chaining = policy.chaining(settings.device);
    if (!chaining || !chaining->overlaps_links || !settings.options.fuse || !settings.lessons.chains_build)
        return shares;

    const std::size_t most = std::min(most_sharing, static_cast<std::size_t>(units) / least_units_each);
    for (std::size_t first = 0, end = 0; first < list.tasks.size(); first = std::max(end, first + 1)) {
        const auto joins = [&](const Task& task) {
            return is_product_of_one_row(list, task) &&
                   task.inputs[0].address.storage == list.tasks[first].inputs[0].address.storage;
        };
        for (end = first; end < std::min(list.tasks.size(), first + most) && joins(list.tasks[end]);) ++end;
        if (end - first < 2) continue;
        const std::span tasks = std::span(list.tasks).subspan(first, end - first);
        if (std::transform_reduce(tasks.begin(), tasks.end(), 0.0, std::plus(), work_of) > most_work) continue;
        const std::vector<std::int64_t> parts = divide_units(tasks, units);
        const auto accepts = [&](const Task& task, std::int64_t part) { return runs_on(task, part, settings); };
        if (std::ranges::equal(tasks, parts, accepts)) std::ranges::copy(parts, &shares[first]);
    }
    return shares;
}

}  // namespace quern::detail
