#pragma once

#include <unordered_map>

#include "graph/src/compile/programs.hpp"
#include "graph/src/run/host_step.hpp"
#include "graph/src/run/images.hpp"
#include "graph/src/run/pacer.hpp"
#include "graph/src/run/ready_chain.hpp"
#include "graph/src/run/recording.hpp"

namespace quern::detail {

/// A list of steps on the device. Each has its own kernel with its arguments bound, so a run only patches the sizes
/// that have changed, and enqueues.
class ReadyList {
public:
    /// The programs may lack those of links, which are then built for a profile, or if a chain cannot be used.
    ReadyList(const StepList& planned, const Programs& programs, Context& context);
    ReadyList(const ReadyList&) = delete;
    ReadyList& operator=(const ReadyList&) = delete;
    ~ReadyList();

    const StepList& planned() const { return planned_; }

    /// With `replays`, its kernel steps go into command buffers, unless it has chains.
    void bind(const PlanMemory& memory, PlanImages& images, const Queue& queue, bool replays);
    /// Gives a kernel to each link that has none.
    void build_links();
    /// Works out the sizes of the next run.
    void set_sizes(std::span<const Binding> bindings);

    void enqueue(std::size_t step, const HostView& run, Events* events = nullptr);
    /// Queues the step with those that follow it, if they can go as one. Returns how many it queued.
    std::size_t enqueue_together(std::size_t step, const HostView& run, bool may_be_cancelled);
    /// From now on no group waits for another: chains are launched link by link, and groups that meet do so in laps.
    void stop_waiting() { may_wait_ = false; }
    bool may_wait() const { return may_wait_; }

private:
    std::size_t number_of(const Size& size);
    void evaluate_sizes(std::span<const Binding> bindings);
    /// Returns the number of the kernel's next argument.
    std::size_t bind_arguments(const Launch& launch, const PlanMemory& memory, ReadyStep& step);
    void bind_step(const Launch& launch, ReadyStep& step);

    const StepList& planned_;
    Context& context_;
    /// Those of the last `bind`.
    const PlanMemory* memory_ = nullptr;
    PlanImages* images_ = nullptr;
    std::vector<ReadyStep> steps_;
    std::vector<ReadyChain> chains_;
    std::vector<Recording> recordings_;
    Pacer pacer_;
    bool may_wait_ = true;
    /// The distinct sizes of all steps, and their values in this run.
    std::vector<Size> sizes_;
    std::vector<std::int64_t> values_;
    std::unordered_map<std::string, std::size_t> size_numbers_;
};

}  // namespace quern::detail
