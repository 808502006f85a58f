#pragma once

#include "graph/src/compile/executable.hpp"
#include "graph/src/run/executor.hpp"
#include "graph/src/run/scheduler.hpp"

namespace quern::detail {

/// An executable with its memory and kernels: a whole plan, or one of its stages.
class DevicePlan final : public Executor {
public:
    /// `crossing` are the inputs and outputs that pass between stages.
    DevicePlan(Executable executable, DebugOptions debug, std::span<const int> crossing = {});

    Demands demands() const override;
    bool can_bind_on(const Device& device) const override { return device == device_; }

    void write_input(int value, HostData values) override;
    void bind(int value, const Tensor& tensor) override;
    void prepare(const RunSizes& runs) override;
    void run(std::span<const Binding> bindings, const std::atomic<bool>* cancelled) override;
    void read_output(int value, std::int64_t count, HostSpace values) override;
    const std::byte* output_on_host(int value) const override;

    std::string explain() const override { return blueprint_.explain(); }
    MemoryUse memory() const override { return blueprint_.memory(); }
    void start_profiling() override;
    Profile stop_profiling() override;

    bool has_host_steps() const;
    /// Whether a step may write to state after a fault.
    bool has_step_that_ignores_faults() const { return has_step_that_ignores_faults_; }
    const Device& device() const { return device_; }
    const Queue& queue() const { return Context::of(device_).queue(); }
    const TensorType& type_of(int value) const { return blueprint_.graph.values[value].type; }
    Region region_of(const Storage& storage) const { return memory_.region_of(storage); }
    Scheduler& scheduler() { return scheduler_; }

private:
    void make_ready(const ListNumbers& lists, const Programs& programs);
    /// Builds those of the lists that are not ready.
    void build_on_demand(ListNumbers lists);
    /// Changes to another plan of the same graph. Inputs keep their values, and tensors stay bound.
    void adopt(Executable executable);

    Device device_;
    Blueprint blueprint_;
    PlanMemory memory_;
    std::optional<Recipe> recipe_;
    Scheduler scheduler_;
    std::unique_ptr<Profiler> profiler_;
    bool has_step_that_ignores_faults_ = false;
};

/// The plan for one device. The executable must have been built from that graph.
Plan make_plan(const Graph& graph, Executable executable, const DebugOptions& debug = {});

}  // namespace quern::detail
