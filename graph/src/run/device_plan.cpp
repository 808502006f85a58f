#include "graph/src/run/device_plan.hpp"

#include <algorithm>
#include <utility>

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
      scheduler_(blueprint_, device_, memory_, executable.programs, std::move(debug)) {}

Demands DevicePlan::demands() const {
    Demands demands{blueprint_.inputs, blueprint_.states, {}, blueprint_.requirements};
    if (blueprint_.token_symbol) demands.symbols.push_back(*blueprint_.token_symbol);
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
