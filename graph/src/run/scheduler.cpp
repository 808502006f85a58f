#include "graph/src/run/scheduler.hpp"

#include <algorithm>

#include "graph/src/run/debugger.hpp"
#include "graph/src/run/executor.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/base/logging.hpp"

namespace quern::detail {
namespace {

/// Throws the current DeviceError again, with the step's name in front.
[[noreturn]] void rethrow_for_step(const StepList& list, std::size_t index, const DeviceError& error) {
    const Task& task = list.tasks[list.steps[index].task];
    const std::string message =
        fmt::format("step {}, {} as {}: {} ({})", index, task.node.label, list.steps[index].variant_name(task),
                    error.what(), describe(task.node.where));
    if (dynamic_cast<const OutOfMemoryError*>(&error) != nullptr) throw OutOfMemoryError(message);
    throw DeviceError(message);
}

/// The last step before which a run can be cancelled.
std::size_t last_step_to_cancel(const StepList& list) {
    const auto commits = [&](const Step& step) { return commits_run(list.tasks[step.task].node); };
    return std::ranges::find_if(list.steps, commits) - list.steps.begin();
}

/// The one of these runs of steps, which are in order, that starts at `step`. Otherwise null.
template <class Steps>
Steps* starting_at(std::vector<Steps>& runs, std::size_t step) {
    const auto found = std::ranges::lower_bound(runs, step, {}, &Steps::first_step);
    return found != runs.end() && found->first_step() == step ? &*found : nullptr;
}

}  // namespace

std::size_t Scheduler::ReadyList::number_of(const Size& size) {
    const auto [entry, is_new] = size_numbers.try_emplace(size.to_string(), sizes.size());
    if (is_new) sizes.push_back(size), values.push_back(0);
    return entry->second;
}

Scheduler::Scheduler(const Blueprint& blueprint, const Device& device, const PlanMemory& memory,
                     const Programs& programs, const PlannerSettings& settings)
    : blueprint_(blueprint),
      device_(device),
      context_(device.context()),
      debug_(settings.debug),
      precision_(settings.precision),
      replays_(settings.replay && device.capabilities().mutable_command_buffers &&
               CommandBuffer::is_available(context_.queue())),
      memory_(memory),
      images_(memory, blueprint.device) {
    for (const auto& list : blueprint.lists) {
        ReadyList& ready = lists_.emplace_back();
        for (const auto& step : list.steps) {
            ready.steps.push_back(
                {.groups = ready.number_of(step.launch.groups), .group_size = step.launch.group_size});
            if (step.kind == Step::Kind::kernel)
                ready.steps.back().kernel.emplace(programs.at(program_key(step.launch)), entry_name(step.launch));
        }
        for (const auto& chain : list.chains)
            ready.chains.emplace_back(list, chain, context_, programs.at(chain_text(chain.shape)));
    }
    bind_buffers();
}

Scheduler::~Scheduler() {
    // PoCL searches a program's kernels, from the newest on, for each one that is released.
    for (; !lists_.empty(); lists_.pop_back()) {
        ReadyList& list = lists_.back();
        list.recordings.clear();
        while (!list.chains.empty()) list.chains.pop_back();
        while (!list.steps.empty()) list.steps.pop_back();
    }
}

void Scheduler::bind_buffers() {
    for (std::size_t list = 0; list < lists_.size(); ++list)
        for (std::size_t step = 0; step < lists_[list].steps.size(); ++step)
            bind(blueprint_.lists[list], blueprint_.lists[list].steps[step], lists_[list], lists_[list].steps[step]);
    for (auto& list : lists_) {
        for (auto& chain : list.chains) chain.bind(memory_, context_.queue());
        if (replays_ && list.chains.empty()) list.recordings = Recording::all_in(list.steps);
    }
}

void Scheduler::bind(const StepList& list, const Step& step, ReadyList& ready_list, ReadyStep& ready) {
    if (!ready.kernel) return;
    Kernel& kernel = *ready.kernel;
    ready.patches.clear();
    std::size_t next = 0;
    const auto bind_size = [&](const Size& size, bool wide, std::int64_t base) {
        if (size.is_constant())
            ready.set_size(next++, wide, base + size.value());
        else
            ready.patches.push_back({next++, ready_list.number_of(size), wide, base});
    };
    for (const auto& [name, argument] : step.launch.arguments) {
        if (const auto* address = std::get_if<Address>(&argument)) {
            const Region region = memory_.region_of(list.storages[address->storage]);
            kernel.set(next++, region.buffer);
            bind_size(address->offset, true, region.offset);
        } else if (const auto* size = std::get_if<Size>(&argument)) {
            bind_size(*size, needs_64_bits(*size), 0);
        } else {
            kernel.set(next++, std::get<float>(argument));
        }
    }
    images_.bind(step.launch, list, kernel, next);
}

bool Scheduler::enqueue(std::size_t list, std::size_t step, const Queue& queue, std::span<const Binding> bindings,
                        Event* event) {
    const StepList& planned = blueprint_.lists[list];
    const auto& values = lists_[list].values;
    if (ReadyStep& ready = lists_[list].steps[step]; ready.kernel) {
        ready.patch(values);
        queue.launch(*ready.kernel, values[ready.groups], ready.group_size, event);
        return values[ready.groups] != 0;
    }
    const Task& task = planned.tasks[planned.steps[step].task];
    const HostView host{planned, memory_, queue, bindings};
    if (planned.steps[step].kind == Step::Kind::host) {
        run_on_host(task, host);
        return false;
    }
    const std::int64_t bytes = planned.steps[step].bytes.evaluate(bindings) / 2;
    queue.copy(host.region_at(task.inputs[0].address), host.region_at(task.outputs[0].address), bytes, event);
    return bytes != 0;
}

std::size_t Scheduler::enqueue_together(ReadyList& list, std::size_t step, const Queue& queue,
                                        std::span<const Binding> bindings, bool may_be_cancelled) {
    if (ReadyChain* chain = starting_at(list.chains, step); chain != nullptr && chain->is_usable()) {
        chain->launch(queue, bindings);
        return chain->links();
    }
    // A recording may hold a whole run, which would leave no moment at which to cancel.
    Recording* recording = may_be_cancelled ? nullptr : starting_at(list.recordings, step);
    if (recording != nullptr && recording->launch(queue, list.values)) return recording->steps();
    return 0;
}

void Scheduler::enqueue_all(std::size_t list, const Queue& queue, std::span<const Binding> bindings,
                            const std::atomic<bool>* cancelled) {
    // OpenCL cannot take work back, so a run that may be cancelled stays at most two batches ahead of the device.
    constexpr std::size_t batch_steps = 32;
    const std::size_t last_chance = cancelled == nullptr ? 0 : last_step_to_cancel(blueprint_.lists[list]);
    std::size_t batch_end = 0;
    std::optional<Event> previous_batch;

    std::optional<Debugger> debugger;
    if (is_on(debug_))
        debugger.emplace(debug_, precision_, device_, HostView{blueprint_.lists[list], memory_, queue, bindings});
    for (std::size_t step = 0; step < lists_[list].steps.size(); ++step) {
        if (debugger) debugger->reach(step);
        try {
            if (cancelled != nullptr && step >= batch_end && step <= last_chance) {
                batch_end = step + batch_steps;

                const Event batch = queue.flush();
                if (previous_batch) previous_batch->wait();
                previous_batch = batch;
                if (*cancelled)
                    fail<CancelledError>("the run was cancelled after {} of {} steps", step, lists_[list].steps.size());
            }
            if (profiling_) {
                enqueue_timed(*profiling_, list, step, bindings);
            } else if (const auto count = enqueue_together(lists_[list], step, queue, bindings, cancelled != nullptr)) {
                step += count - 1;
            } else {
                enqueue(list, step, queue, bindings, nullptr);
            }
        } catch (const DeviceError& error) {
            rethrow_for_step(blueprint_.lists[list], step, error);
        }
    }
    if (debugger) debugger->reach(lists_[list].steps.size());
}

void Scheduler::begin(std::span<const Binding> bindings, const std::atomic<bool>* cancelled) {
    std::size_t list = 0;
    if (const auto& symbol = blueprint_.token_symbol) {
        const std::int64_t tokens = std::ranges::find(bindings, symbol->id, &Binding::symbol)->value;
        while (tokens > blueprint_.lists[list].tokens.max) ++list;
    }
    std::ranges::transform(lists_[list].sizes, lists_[list].values.begin(),
                           [&](const Size& size) { return size.evaluate(bindings); });

    if (profiling_) context_.queue().finish();
    const Queue& queue = queue_in_use();
    try {
        memory_.send_inputs(queue);
        enqueue_all(list, queue, bindings, cancelled);
    } catch (...) {
        abandon();
        throw;
    }
}

void Scheduler::flush() {
    try {
        queue_in_use().flush();
    } catch (const DeviceError&) {
        abandon();
        throw;
    }
}

FaultRecord Scheduler::drain() {
    try {
        const FaultRecord fault = memory_.fetch_outputs(queue_in_use());
        if (fault.code != 0) memory_.reset(queue_in_use());
        if (profiling_) collect_times(*profiling_);
        return fault;
    } catch (const DeviceError&) {
        abandon();
        throw;
    }
}

void Scheduler::abandon() {
    if (profiling_) {
        auto& records = profiling_->profile.records;
        records.erase(records.end() - std::ssize(profiling_->events), records.end());
        profiling_->events.clear();
    }
    try {
        memory_.reset(queue_in_use());
        // Until then the device may still read the inputs from the host's memory.
        queue_in_use().finish();
    } catch (const DeviceError& error) {
        // A lost device refuses everything, and its first error says the most.
        log(LogLevel::info, "a failed run was not cleared up: {}", error.what());
    }
}

void Scheduler::finish() {
    const FaultRecord fault = drain();
    if (fault.code == 0) return;
    if (fault.code == FaultRecord::stalled) {
        for (auto& ready : lists_) ready.chains.clear();
        throw DeviceError(
            "a persistent kernel stalled, perhaps because the device is shared; the run's results are lost, and later "
            "runs will launch its steps one by one");
    }
    std::string message = blueprint_.faults.at(fault.code - 1);
    if (const std::size_t slot = message.find("{}"); slot != std::string::npos)
        message.replace(slot, 2, std::to_string(fault.number));
    if (fault.is_numeric != 0) throw NumericError(message);
    throw ArgumentError(message);
}

void Scheduler::start_profiling() { profiling_.emplace(Profiling{context_.make_timed_queue()}); }

Profile Scheduler::stop_profiling() {
    if (!profiling_) throw ArgumentError("the plan is not being profiled");
    Profile profile = std::move(profiling_->profile);
    profiling_.reset();
    return profile;
}

void Scheduler::enqueue_timed(Profiling& profiling, std::size_t list, std::size_t step,
                              std::span<const Binding> bindings) {
    const auto now = [&] {
        return std::chrono::nanoseconds(std::chrono::steady_clock::now() - profiling.began).count();
    };
    const Step& planned = blueprint_.lists[list].steps[step];
    const Task& task = blueprint_.lists[list].tasks[planned.task];
    Event event;
    const std::int64_t began = now();
    if (!enqueue(list, step, profiling.queue, bindings, &event)) return;
    const std::int64_t ended = now();
    profiling.events.push_back(event);
    profiling.profile.records.push_back({profiling.runs, static_cast<std::int64_t>(step), task.node.label,
                                         planned.variant_name(task), planned.launch.function, describe_operands(task),
                                         planned.launch.groups.evaluate(bindings), planned.launch.group_size,
                                         static_cast<double>(planned.bytes.evaluate(bindings)),
                                         static_cast<double>(planned.flops.evaluate(bindings)), began, ended});
}

void Scheduler::collect_times(Profiling& profiling) {
    profiling.queue.finish();
    const auto records = std::span(profiling.profile.records).last(profiling.events.size());
    // The device has its own clock. The first command of a run was queued when the host began to hand it over.
    const std::int64_t shift = records.empty() ? 0 : records[0].host_began - profiling.events[0].times().queued;
    for (std::size_t i = 0; i < records.size(); ++i) {
        const Event::Times times = profiling.events[i].times();
        records[i].queued = times.queued + shift;
        records[i].submitted = times.submitted + shift;
        records[i].started = times.started + shift;
        records[i].ended = times.ended + shift;
        records[i].completed = times.completed + shift;
    }
    profiling.events.clear();
    ++profiling.runs;
}

}  // namespace quern::detail
