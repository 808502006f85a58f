#include "graph/src/run/device_plan.hpp"

#include <algorithm>
#include <utility>

#include "graph/src/plan/stalls.hpp"
#include "graph/src/run/plan_state.hpp"
#include "quern/error.hpp"
#include "runtime/src/memory/host_data.hpp"
#include "runtime/src/memory/tensor_storage.hpp"
#include "runtime/src/memory/uploader.hpp"

namespace quern::detail {

DevicePlan::DevicePlan(Executable executable, DebugOptions debug, std::span<const int> crossing)
    : device_(std::move(executable.device)),
      blueprint_(std::move(executable.blueprint)),
      memory_(blueprint_, Context::of(device_), std::move(executable.weights), crossing),
      recipe_(std::move(executable.recipe)),
      scheduler_(blueprint_, device_, memory_, std::move(debug)) {
    make_ready(recipe_ ? recipe_->wanted : lists_for(blueprint_, {}), executable.programs);
}

void DevicePlan::make_ready(const ListNumbers& lists, const Programs& programs) {
    for (const std::size_t number : lists) {
        scheduler_.make_ready(number, programs);
        const StepList& list = blueprint_.lists[number];
        const auto ignores = [&](const Step& step) { return ignores_faults(list, step); };
        if (std::ranges::any_of(list.steps, ignores)) has_step_that_ignores_faults_ = true;
    }
}

void DevicePlan::build_on_demand(ListNumbers lists) {
    std::erase_if(lists, [this](std::size_t list) { return scheduler_.is_ready(list); });
    if (!recipe_ || lists.empty()) return;
    if (const auto programs = recipe_->build(blueprint_, lists)) {
        recipe_->wanted.insert(lists.begin(), lists.end());
        return make_ready(lists, *programs);
    }
    // The new plan is to be ready for all that the old one was.
    Recipe again = *recipe_;
    again.wanted.merge(lists);
    adopt(build_executable(std::move(again)));
}

void DevicePlan::prepare(const RunSizes& runs) { build_on_demand(lists_for(blueprint_, runs)); }

void DevicePlan::adopt(Executable executable) {
    memory_.adopt(executable.blueprint, Context::of(device_), std::move(executable.weights));
    blueprint_ = std::move(executable.blueprint);
    recipe_ = std::move(executable.recipe);
    scheduler_.start_over();
    if (recipe_) make_ready(recipe_->wanted, executable.programs);
}

Demands DevicePlan::demands() const {
    Demands demands{blueprint_.inputs, blueprint_.states, {}, blueprint_.requirements};
    for (const Symbol& symbol : blueprint_.lists.front().range.symbols())
        demands.symbols.push_back(*std::ranges::find(blueprint_.graph.symbols, symbol.id, &Symbol::id));
    return demands;
}

bool DevicePlan::has_host_steps() const {
    return std::ranges::any_of(blueprint_.lists, [](const StepList& list) {
        return std::ranges::count(list.steps, Step::Kind::host, &Step::kind) != 0;
    });
}

void DevicePlan::write_input(int value, HostData values) {
    const Port& port = memory_.inputs.at(value);
    if (port.mirror != nullptr) return store_host_data(type_of(value).type, values, port.mirror);
    Uploader(Context::of(device_)).write(port.region, type_of(value).type, values);
}

void DevicePlan::bind(int value, const Tensor& tensor) {
    (memory_.inputs.contains(value) ? memory_.inputs : memory_.outputs).at(value) = {detail::region_of(tensor)};
    scheduler_.bind_buffers();
}

void DevicePlan::run(std::span<const Binding> bindings, const std::atomic<bool>* cancelled) {
    if (recipe_)
        if (const std::size_t list = blueprint_.list_for(bindings); !scheduler_.is_ready(list)) build_on_demand({list});
    scheduler_.begin(bindings, cancelled);
    scheduler_.finish();
}

void DevicePlan::read_output(int value, std::int64_t count, HostSpace values) {
    const Type type = type_of(value).type;
    if (const auto& weight = blueprint_.graph.values[value].weight)
        return load_host_data(type, Context::of(device_).weights().read_back(*weight, memory_.weight(value)).data(),
                              values);
    const Port& port = memory_.outputs.at(value);
    if (port.mirror != nullptr) return load_host_data(type, port.mirror, values);
    if (holds_stored_bytes(type, values)) return queue().read(port.region, values.bytes);
    std::vector<std::byte> bytes(bytes_of(type, count));
    queue().read(port.region, bytes);
    load_host_data(type, bytes.data(), values);
}

const std::byte* DevicePlan::output_on_host(int value) const {
    const auto port = memory_.outputs.find(value);
    return port != memory_.outputs.end() ? port->second.mirror : nullptr;
}

void DevicePlan::start_profiling() {
    profiler_ = std::make_unique<Profiler>(Context::of(device_));
    scheduler_.set_profiler(profiler_.get());
}

Profile DevicePlan::stop_profiling() {
    if (!profiler_) throw ArgumentError("the plan is not being profiled");
    scheduler_.set_profiler(nullptr);
    return std::exchange(profiler_, nullptr)->take_profile();
}

Plan make_plan(const Graph& graph, Executable executable, const DebugOptions& debug) {
    const std::vector<int> outputs = executable.blueprint.outputs;
    return PlanState::make_plan(graph, outputs, std::make_unique<DevicePlan>(std::move(executable), debug));
}

}  // namespace quern::detail
