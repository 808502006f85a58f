#include "graph/src/plan/blueprint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/src/plan/pace.hpp"
#include "graph/src/plan/warnings.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "quern/error.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern::detail {
namespace {

/// A `concat` has a step for each operand, so naming them all would take the square of their number.
std::span<const Operand> shown_of(const std::vector<Operand>& operands) {
    constexpr std::size_t most_shown = 32;
    return std::span(operands).first(std::min(operands.size(), most_shown));
}

std::string describe_all(const std::vector<Operand>& operands) {
    std::vector<std::string> types;
    for (const auto& operand : shown_of(operands)) types.push_back(operand.to_string());
    if (types.size() < operands.size()) types.push_back(fmt::format("and {} more", operands.size() - types.size()));
    return join(types, ", ");
}

std::string describe_place(const Storage& storage) {
    if (storage.kind != Storage::Kind::arena) return storage.kind == Storage::Kind::state ? "state" : "an output";
    return fmt::format("{} of arena {} at {}", describe_bytes(storage.bytes), storage.owner, storage.offset);
}

std::string describe_step(const StepList& list, const Step& step) {
    const Task& task = list.tasks[step.task];
    std::string text = fmt::format("{}  {}", step.variant_name(task), task.node.label);
    if (step.kind == Step::Kind::kernel) text += fmt::format("  kernel {}", step.launch.function);
    text += "  " + describe_operands(task);
    const auto shown = shown_of(task.inputs);
    if (const auto tiled = std::ranges::find_if(shown, is_tiled); tiled != shown.end())
        text += "  weights in " + tiled->layout->to_string();
    text += "  into " + describe_place(list.storages[task.outputs.back().address.storage]);
    for (const Operand& output : task.outputs)
        if (const auto& rounding = output.layout->rounding)
            text += fmt::format(", {}rounded to {}", rounding->plain_bytes > 0 ? "also " : "", name_of(rounding->type));
    for (const int dependency : step.dependencies)
        text += fmt::format("{}{}", dependency == step.dependencies[0] ? "  after " : ",", dependency);
    if (const Cut cut = cut_of(list.pace, step); cut.launches() > 1)
        text += fmt::format("  in up to {} launches", cut.launches());
    if (!task.declined.empty()) text += fmt::format("  ({})", join(task.declined, "; "));
    return text;
}

}  // namespace

std::string describe_operands(const Task& task) {
    return describe_all(task.inputs) + " -> " + describe_all(task.outputs);
}

std::string Step::variant_name(const Task& of) const {
    if (kind == Kind::kernel) return of.variant->full_name();
    return kind == Kind::copy ? "driver/copy" : "host/reference";
}

std::int64_t shared_buffer_bytes(const Capabilities& device) {
    // A buffer that the driver gives only on request is for a tensor that needs it by itself.
    if (device.plain_allocation_bytes == 0) return device.max_allocation_bytes;
    return std::min(device.plain_allocation_bytes, device.max_allocation_bytes);
}

std::size_t Blueprint::list_for(std::span<const Binding> bindings) const {
    const auto list = std::ranges::find_if(lists, [&](const StepList& one) { return one.range.contains(bindings); });
    if (list == lists.end()) throw ArgumentError("the graph's ops cannot run with these sizes");
    return list - lists.begin();
}

std::int64_t Blueprint::bytes_of_value(int value) const {
    const TensorType& type = graph.values[value].type;
    return size_in_bytes(type.type, count_of(type.shape)).max();
}

MemoryUse memory_of(std::span<const Blueprint> blueprints) {
    MemoryUse use;
    std::set<int> counted;
    std::set<std::uint64_t> counted_weights;
    for (const Blueprint& plan : blueprints) {
        use.activations += std::accumulate(plan.arena_bytes.begin(), plan.arena_bytes.end(), plan.counter_bytes);
        for (const auto& [value, layout] : plan.weights)
            if (const auto& weight = plan.graph.values[value].weight;
                weight && counted_weights.insert(weight->id()).second)
                use.weights += round_up(LaidOutWeight{*weight, layout}.bytes(), Region::alignment);
        for (const int value : plan.states)
            if (counted.insert(value).second) use.state += plan.bytes_of_value(value);
        for (const auto* values : {&plan.inputs, &plan.outputs})
            for (const int value : *values)
                use.activations += plan.weights.contains(value) ? 0 : plan.bytes_of_value(value);
    }
    return use;
}

MemoryUse Blueprint::memory() const { return memory_of({this, 1}); }

std::string Blueprint::explain() const {
    const MemoryUse use = memory();
    std::string text = fmt::format("Plan for {} ({} family): {} of weights, {} of state, {} of activations\n",
                                   device.name, policy().name, describe_bytes(use.weights), describe_bytes(use.state),
                                   describe_bytes(use.activations));
    for (const auto& [name, first, count] : rewrites)
        text += fmt::format("Rewritten: {} ({}{})\n", name, count == 1 ? "" : fmt::format("{} times, first at ", count),
                            describe(first));
    for (const auto& list : lists) {
        text += fmt::format("{} steps", list.steps.size());
        if (!list.range.measures().empty()) text += " for " + list.range.to_string();
        for (const auto& chain : list.chains)
            text += fmt::format(", of which {} to {} are one persistent kernel", chain.first_step,
                                chain.first_step + chain.shape.links - 1);
        text += ":\n";
        for (std::size_t i = 0; i < list.steps.size(); ++i)
            text += fmt::format("{:5}  {}\n", i, describe_step(list, list.steps[i]));
    }
    for (const std::string& warning : warnings_of(*this)) text += fmt::format("Warning: {}\n", warning);
    return text;
}

}  // namespace quern::detail
