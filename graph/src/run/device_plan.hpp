#pragma once

#include "graph/src/run/executor.hpp"
#include "graph/src/run/scheduler.hpp"

namespace quern::detail {

/// A blueprint made real on one device: a whole plan, or one of its stages.
class DevicePlan final : public Executor {
public:
    DevicePlan(Device device, Blueprint blueprint, const Programs& programs, const PlannerSettings& settings,
               const std::function<void(const Progress&)>& on_progress);

    Demands demands() const override;
    bool can_bind_on(const Device& device) const override { return device == device_; }

    void write_input(int value, HostData values) override;
    void bind(int value, const Tensor& tensor) override;
    void run(std::span<const Binding> bindings, const std::atomic<bool>* cancelled) override;
    void read_output(int value, std::int64_t count, HostSpace values) override;

    std::string explain() const override { return blueprint_.explain(); }
    MemoryUse memory() const override { return blueprint_.memory(); }
    void start_profiling() override { scheduler_.start_profiling(); }
    Profile stop_profiling() override { return scheduler_.stop_profiling(); }

    bool has_host_steps() const;
    const Device& device() const { return device_; }
    const Blueprint& blueprint() const { return blueprint_; }
    const Queue& queue() const { return device_.context().queue(); }
    const TensorType& type_of(int value) const { return blueprint_.graph.values[value].type; }
    Region region_of(const Storage& storage) const { return memory_.region_of(storage); }
    Scheduler& scheduler() { return scheduler_; }

private:
    Device device_;
    Blueprint blueprint_;
    PlanMemory memory_;
    Scheduler scheduler_;
};

}  // namespace quern::detail
