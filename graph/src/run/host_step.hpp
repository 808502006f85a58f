#pragma once

#include "graph/src/run/plan_memory.hpp"

namespace quern::detail {

/// The operands of one run, as the host reaches them. Each call waits for the queue.
struct HostView {
    const StepList& list;
    const PlanMemory& memory;
    const Queue& queue;
    std::span<const Binding> bindings;

    Region region_at(const Address& address) const;
    bool has_fault() const;
    /// Dense, and in GGUF's order.
    std::vector<std::byte> read_bytes(const Operand& operand) const;
    std::vector<HostArray> read(std::span<const Operand> operands) const;
    std::vector<HostArray> reference(const Task& task, const std::vector<HostArray>& inputs) const;
};

/// Reads a task's inputs from the device, runs its reference, and writes its outputs back.
void run_on_host(const Task& task, const HostView& host);

}  // namespace quern::detail
