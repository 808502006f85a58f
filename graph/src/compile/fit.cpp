#include "graph/src/compile/fit.hpp"

#include <algorithm>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/memory/tensor_storage.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern::detail {

std::int64_t free_bytes(const Device& device, const GraphData& graph, const std::vector<int>& own) {
    std::int64_t taken = Context::of(device).allocated_bytes();
    for (const int value : own) {
        const auto& weight = graph.values[value].weight;
        const auto& state = graph.values[value].state;
        if (const auto layout = weight ? Context::of(device).weights().layout_of(*weight) : std::nullopt)
            taken -= round_up(LaidOutWeight{*weight, *layout}.bytes(), Region::alignment);
        if (state && state->device() == device && TensorStorage::of(*state).is_allocated())
            taken -= bytes_of(state->type(), state->count());
    }
    const std::int64_t all = device.capabilities().memory_bytes;
    return std::clamp<std::int64_t>(all - taken, 0, all);
}

void check_buffer_sizes(const Blueprint& blueprint) {
    const auto check_size = [&](std::int64_t bytes, const auto& name) {
        if (bytes <= blueprint.device.max_allocation_bytes) return;
        fail<OutOfMemoryError>("{} needs {} in one piece, but {} allows {}", name(), describe_bytes(bytes),
                               blueprint.device.name, describe_bytes(blueprint.device.max_allocation_bytes));
    };
    const auto& values = blueprint.graph.values;
    for (const auto& [value, layout] : blueprint.weights)
        if (const auto& weight = values[value].weight)
            check_size(LaidOutWeight{*weight, layout}.bytes(),
                       [&] { return fmt::format("weight '{}', which cannot be split for its ops,", weight->name()); });
    for (const auto* group : {&blueprint.states, &blueprint.inputs, &blueprint.outputs})
        for (const int value : *group)
            check_size(blueprint.bytes_of_value(value), [&] { return "the plan's " + values[value].type.to_string(); });
    for (const std::int64_t bytes : blueprint.arena_bytes) check_size(bytes, [] { return "a value between two ops"; });
}

void refuse_foreign_state(const Tensor& state) {
    fail<GraphError>("compile: the state {} was made with another Device", describe(state.type(), state.shape()));
}

void check_fit(const Blueprint& blueprint, const Device& device) {
    for (const int state : blueprint.states)
        if (const auto& tensor = blueprint.graph.values[state].state; tensor && tensor->device() != device)
            refuse_foreign_state(*tensor);
    std::vector<int> own = blueprint.states;
    for (const auto& [value, layout] : blueprint.weights) own.push_back(value);
    const std::int64_t needed = blueprint.memory().total(), free = free_bytes(device, blueprint.graph, own);
    if (needed > free)
        fail<OutOfMemoryError>("the plan needs {}, but {} has {} free", describe_bytes(needed), device.name(),
                               describe_bytes(free));
    check_buffer_sizes(blueprint);
}

}  // namespace quern::detail
