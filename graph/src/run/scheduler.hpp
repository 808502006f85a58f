#pragma once

#include <atomic>
#include <chrono>
#include <unordered_map>

#include "graph/src/run/images.hpp"
#include "graph/src/run/ready_chain.hpp"
#include "graph/src/run/recording.hpp"

namespace quern::detail {

/// A blueprint's programs, by `program_key`, or for a chain by its text.
using Programs = std::unordered_map<std::string, Program>;

/// Runs a blueprint's steps. Each has its own kernel with its arguments bound, so a run only patches the sizes that
/// have changed, and enqueues: step by step, or as a persistent kernel or a command buffer where the device has those.
class Scheduler {
public:
    Scheduler(const Blueprint& blueprint, const Device& device, const PlanMemory& memory, const Programs& programs,
              const PlannerSettings& settings);
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    ~Scheduler();

    /// Binds every buffer again, after a port has moved.
    void bind_buffers();
    /// Queues the list that suits the bindings. With `cancelled`, it hands the steps to the device in batches and
    /// throws a CancelledError between two of them once that is set. Unless it throws, `finish` must follow.
    void begin(std::span<const Binding> bindings, const std::atomic<bool>* cancelled);
    /// Starts the device on what `begin` has queued, for a caller that has other work before `finish`. If it throws,
    /// the run is over.
    void flush();
    /// Waits for the run, and throws if a kernel met a fault.
    void finish();

    void start_profiling();
    Profile stop_profiling();

private:
    struct ReadyList {
        std::vector<ReadyStep> steps{};
        std::vector<ReadyChain> chains{};
        std::vector<Recording> recordings{};
        /// The distinct sizes of all steps, and their values in this run.
        std::vector<Size> sizes{};
        std::vector<std::int64_t> values{};
        std::unordered_map<std::string, std::size_t> size_numbers{};

        std::size_t number_of(const Size& size);
    };
    struct Profiling {
        Queue queue;
        std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
        Profile profile{};
        std::vector<Event> events{};
        std::int64_t runs = 0;
    };

    void bind(const StepList& list, const Step& step, ReadyList& ready_list, ReadyStep& ready);
    /// Returns whether it gave the queue a command.
    bool enqueue(std::size_t list, std::size_t step, const Queue& queue, std::span<const Binding> bindings,
                 Event* event);
    /// Queues the step with those that follow it, if they can go as one. Returns how many it queued.
    static std::size_t enqueue_together(ReadyList& list, std::size_t step, const Queue& queue,
                                        std::span<const Binding> bindings, bool may_be_cancelled);
    void enqueue_all(std::size_t list, const Queue& queue, std::span<const Binding> bindings,
                     const std::atomic<bool>* cancelled);
    const Queue& queue_in_use() { return profiling_ ? profiling_->queue : context_.queue(); }
    FaultRecord drain();
    /// Waits for what is queued of a run that has failed, and leaves the plan fit for the next if the driver allows.
    void abandon();
    void enqueue_timed(Profiling& profiling, std::size_t list, std::size_t step, std::span<const Binding> bindings);
    static void collect_times(Profiling& profiling);

    const Blueprint& blueprint_;
    const Device& device_;
    Context& context_;
    DebugOptions debug_;
    Precision precision_;
    bool replays_;
    const PlanMemory& memory_;
    PlanImages images_;
    std::vector<ReadyList> lists_;
    std::optional<Profiling> profiling_;
};

}  // namespace quern::detail
