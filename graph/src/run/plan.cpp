#include "quern/plan.hpp"

#include <future>
#include <tuple>
#include <utility>

#include "graph/src/run/plan_state.hpp"
#include "quern/error.hpp"
#include "runtime/src/os/fork.hpp"

namespace quern {

struct detail::RunState {
    RunState() = default;
    RunState(const RunState&) = delete;
    RunState& operator=(const RunState&) = delete;
    ~RunState() {
        // The thread that it would wait for is in the parent.
        if (is_forked_child()) std::ignore = end.release();
    }

    std::atomic<bool> cancelled = false;
    /// Declared last, so that it is waited for before the flag goes.
    std::unique_ptr<std::shared_future<void>> end = std::make_unique<std::shared_future<void>>();
};

void Run::wait() {
    if (!state_) throw ArgumentError("this run has been moved from");
    detail::refuse_forked_child();
    state_->end->get();
}

void Run::cancel() {
    if (state_) state_->cancelled = true;
}

detail::PlanState& Plan::state() const {
    if (!state_) throw ArgumentError("this plan has been moved from");
    detail::refuse_forked_child();
    if (state_->running) throw ArgumentError("the plan is still running; wait for its run first");
    return *state_;
}

void Plan::set(const Value& input, HostData values) { state().set(input, values); }
void Plan::set(const Size& symbol, std::int64_t value) { state().set(symbol, value); }
void Plan::bind(const Value& input_or_output, const Tensor& tensor) { state().bind(input_or_output, tensor); }

void Plan::prepare(const RunSizes& runs) {
    state().check_outside_series("prepare");
    state().executor().prepare(runs);
}

void Plan::run() {
    state().check_outside_series("run");
    state().check_ready();
    state().run(nullptr);
}

void Plan::run_series(std::int64_t count, const std::function<void(std::int64_t)>& prepare,
                      const std::function<void(std::int64_t)>& collect) {
    state().run_series(count, prepare, collect);
}

Run Plan::start() {
    state().check_outside_series("start");
    state().check_ready();
    auto run = std::make_shared<detail::RunState>();
    state_->running = true;
    // Marks the plan idle when the task lets go of it, also if the task throws or never starts.
    std::shared_ptr<detail::PlanState> lease(state_.get(),
                                             [owner = state_](detail::PlanState* plan) { plan->running = false; });
    *run->end = std::async(std::launch::async, [lease = std::move(lease), cancelled = &run->cancelled]() mutable {
        std::exchange(lease, nullptr)->run(cancelled);
    });
    return Run(run);
}

Extents Plan::shape(const Value& output) const { return state().shape(output); }
void Plan::read_into(const Value& output, HostSpace values) const { state().read_into(output, values); }
std::span<const float> Plan::view(const Value& output) { return state().view(output); }
std::string Plan::explain() const { return state().executor().explain(); }
MemoryUse Plan::memory() const { return state().executor().memory(); }

void Plan::start_profiling() {
    state().check_outside_series("profile");
    state().executor().start_profiling();
}

Profile Plan::stop_profiling() { return state().executor().stop_profiling(); }

}  // namespace quern
