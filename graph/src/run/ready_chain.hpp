#pragma once

#include "graph/src/run/plan_memory.hpp"

namespace quern::detail {

/// A persistent kernel with its table of links on the device.
class ReadyChain {
public:
    ReadyChain(const StepList& list, const Chain& chain, Context& context, const Program& program);

    /// Writes the table. If the steps' tensors lie in more buffers than the kernel takes, it cannot be used.
    void bind(const PlanMemory& memory, const Queue& queue);
    bool is_usable() const { return usable_; }
    std::size_t first_step() const { return chain_->first_step; }
    std::size_t links() const { return chain_->shape.links; }
    /// At most, where launches must be short.
    double seconds() const { return seconds_; }
    /// Returns false if it has done nothing, because some groups missed a roll call that the host waits for.
    bool launch(const Queue& queue, std::span<const Binding> bindings);
    /// Launches the kernel once for each link, so that no group waits for another.
    void launch_link_by_link(const Queue& queue, std::span<const Binding> bindings);

private:
    /// A missed roll call is a stall like any other, unless the list cannot be run again by then.
    bool waits_for_roll() const;
    void set_sizes(std::span<const Binding> bindings);
    void launch_links(const Queue& queue, std::size_t first, std::size_t end, std::int64_t groups);

    const StepList* list_;
    const Chain* chain_;
    std::int64_t groups_;
    Kernel kernel_;
    Buffer table_;
    Region roll_;
    double seconds_ = 0;
    bool usable_ = false;
};

}  // namespace quern::detail
