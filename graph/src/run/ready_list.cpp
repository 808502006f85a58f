#include "graph/src/run/ready_list.hpp"

#include <algorithm>

#include "ops/src/codegen/program_text.hpp"
#include "runtime/src/base/logging.hpp"

namespace quern::detail {
namespace {

/// The one of these runs of steps, which are in order, that starts at `step`. Otherwise null.
template <class Steps>
Steps* starting_at(std::vector<Steps>& runs, std::size_t step) {
    const auto found = std::ranges::lower_bound(runs, step, {}, &Steps::first_step);
    return found != runs.end() && found->first_step() == step ? &*found : nullptr;
}

}  // namespace

ReadyList::ReadyList(const StepList& planned, const Programs& programs, Context& context)
    : planned_(planned), context_(context), pacer_(planned.pace) {
    for (const Step& step : planned.steps) {
        const auto& loop = step.launch.traits->long_loop;
        steps_.push_back({.groups = number_of(step.launch.groups),
                          .effort = number_of(step.effort),
                          .turns = number_of(loop ? loop->turns : 0),
                          .group_size = step.launch.group_size});
        if (step.kind != Step::Kind::kernel) continue;
        if (const auto program = programs.find(program_key(step.launch)); program != programs.end())
            steps_.back().kernel.emplace(program->second, entry_name(step.launch));
    }
    for (const Chain& chain : planned.chains)
        chains_.emplace_back(planned, chain, context, programs.at(chain_text(chain.shape)));
}

ReadyList::~ReadyList() {
    // PoCL searches a program's kernels, from the newest on, for each one that is released.
    recordings_.clear();
    while (!chains_.empty()) chains_.pop_back();
    while (!steps_.empty()) steps_.pop_back();
}

std::size_t ReadyList::number_of(const Size& size) {
    const auto [entry, is_new] = size_numbers_.try_emplace(size.to_string(), sizes_.size());
    if (is_new) sizes_.push_back(size), values_.push_back(0);
    return entry->second;
}

std::size_t ReadyList::bind_arguments(const Launch& launch, const PlanMemory& memory, ReadyStep& step) {
    step.patches.clear();
    std::size_t next = 0;
    const auto bind_size = [&](const Size& size, bool wide, std::int64_t base) {
        if (size.is_constant())
            step.set_size(next++, wide, base + size.value());
        else
            step.patches.push_back({next++, number_of(size), wide, base});
    };
    for (const auto& [name, argument] : launch.arguments) {
        if (const auto* address = std::get_if<Address>(&argument)) {
            const Region region = memory.region_of(planned_.storages[address->storage]);
            step.kernel->set(next++, region.buffer);
            bind_size(address->offset, true, region.offset);
        } else if (const auto* size = std::get_if<Size>(&argument)) {
            if (name == slice_argument) step.slice = {next};
            if (name == pass_argument) step.pass = {next};
            if (name == lap_argument) step.lap = {next};
            bind_size(*size, needs_64_bits(*size), 0);
        } else {
            step.kernel->set(next++, std::get<float>(argument));
        }
    }
    return next;
}

void ReadyList::bind_step(const Launch& launch, ReadyStep& step) {
    const std::size_t first_image = bind_arguments(launch, *memory_, step);
    images_->bind(launch, planned_, *step.kernel, first_image);
}

void ReadyList::build_links() {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
        if (steps_[i].kernel || planned_.steps[i].kind != Step::Kind::kernel) continue;
        const Launch& launch = planned_.steps[i].launch;
        // A kernel that fails to be bound must not be kept.
        ReadyStep step = steps_[i];
        step.kernel.emplace(build_link(launch, context_), entry_name(launch));
        if (memory_ != nullptr) bind_step(launch, step);
        steps_[i] = std::move(step);
    }
}

void ReadyList::bind(const PlanMemory& memory, PlanImages& images, const Queue& queue, bool replays) {
    memory_ = &memory, images_ = &images;
    for (std::size_t i = 0; i < steps_.size(); ++i)
        if (steps_[i].kernel) bind_step(planned_.steps[i].launch, steps_[i]);
    for (ReadyChain& chain : chains_) chain.bind(memory, queue);
    if (chains_.empty() || !std::ranges::all_of(chains_, &ReadyChain::is_usable)) build_links();
    if (replays && chains_.empty()) recordings_ = Recording::all_in(steps_, planned_);
}

void ReadyList::evaluate_sizes(std::span<const Binding> bindings) {
    std::ranges::transform(sizes_, values_.begin(), [&](const Size& size) { return evaluate(size, bindings); });
}

void ReadyList::set_sizes(std::span<const Binding> bindings) {
    evaluate_sizes(bindings);
    pacer_.start_over();
}

void ReadyList::enqueue(std::size_t step, const HostView& run, Events* events) {
    if (!steps_[step].kernel && planned_.steps[step].kind == Step::Kind::kernel) {
        build_links();
        evaluate_sizes(run.bindings);
    }
    const Step& planned = planned_.steps[step];
    ReadyStep& ready = steps_[step];
    const std::int64_t groups = values_[ready.groups];
    const Cut cut = cut_of(planned_.pace, planned, {groups, values_[ready.effort], values_[ready.turns]});
    if (ready.kernel) {
        if (planned.is_guarded_by_host && run.has_fault()) return;
        // A group cannot wait for one of a later slice.
        const bool in_laps =
            planned.launch.traits->groups_meet && (!may_wait_ || planned.must_not_stall || cut.launches() > 1);
        ready.patch(values_);
        return pacer_.launch(run.queue, ready, groups, cut, in_laps, events);
    }
    const Task& task = planned_.tasks[planned.task];
    if (planned.kind == Step::Kind::host) return run_on_host(task, run);
    // A step's bytes are those that it reads and those that it writes.
    pacer_.copy(run.queue, run.region_at(task.inputs[0].address), run.region_at(task.outputs[0].address),
                evaluate(planned.bytes, run.bindings) / 2, cut, events);
}

std::size_t ReadyList::enqueue_together(std::size_t step, const HostView& run, bool may_be_cancelled) {
    if (ReadyChain* chain = starting_at(chains_, step); chain != nullptr && chain->is_usable()) {
        pacer_.make_room(run.queue, chain->seconds());
        if (may_wait_ && !chain->launch(run.queue, run.bindings)) {
            log(LogLevel::warning,
                "work-groups stalled, perhaps because the device is shared; from now on a persistent kernel's steps "
                "are launched one by one, which is slower");
            stop_waiting();
        }
        if (!may_wait_) chain->launch_link_by_link(run.queue, run.bindings);
        return chain->links();
    }
    // A recording may hold a whole run, which would leave no moment at which to cancel.
    Recording* recording = may_be_cancelled ? nullptr : starting_at(recordings_, step);
    if (recording == nullptr) return 0;
    pacer_.make_room(run.queue, recording->seconds());
    return recording->launch(run.queue, values_) ? recording->steps() : 0;
}

}  // namespace quern::detail
