#include <algorithm>

#include "graph/src/plan/chains/unit_shares.hpp"
#include "graph/src/plan/pace.hpp"
#include "graph/src/plan/phases.hpp"
#include "graph/src/plan/selection.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "runtime/src/base/parallel.hpp"
#include "runtime/src/device/quirks.hpp"

namespace quern::detail {
namespace {

/// What one list's variants have asked for, numbered as if the plan had no other list.
struct Claims {
    std::int64_t counter_bytes = 0;
    std::vector<std::string> faults;
    std::map<std::string, Knob> knobs;
};

class TaskWorkspace final : public PlannerWorkspace {
public:
    TaskWorkspace(const Task& task, StepList& list, const PlannerSettings& settings, const Policy& policy,
                  Claims& claims)
        : task_(task), list_(list), settings_(settings), policy_(policy), claims_(claims) {}

    const Policy& policy() const override { return policy_; }

    bool is_settled(const Operand& x) const override {
        const Storage::Kind kind = list_.storages[x.address.storage].kind;
        return kind == Storage::Kind::input || kind == Storage::Kind::weight;
    }

    Address scratch(std::int64_t bytes) override { return add({.bytes = bytes, .is_scratch = true}); }

    /// No other call shares them, and they are only ever cleared all together. So a kernel of Quern's own may also
    /// leave words in them for its next run.
    Address counters(std::int64_t count) override {
        const std::int64_t offset = claims_.counter_bytes;
        claims_.counter_bytes += round_up(4 * count, 256);
        return add({Storage::Kind::counters, 0, offset, 4 * count, true});
    }

    void guard(Launch& launch, std::string message) override {
        claims_.faults.push_back(fmt::format("{}: {} ({})", task_.node.label, message, describe(task_.node.where)));
        launch.pass("fault", add({Storage::Kind::fault})).pass("fault_code", std::ssize(claims_.faults));
    }

    std::int64_t choose(std::string_view parameter, std::vector<std::int64_t> candidates, std::int64_t usual) override {
        const std::string key = fmt::format("{} {} up to {} tokens: {}", task_.variant->full_name(), parameter,
                                            list_.tokens.max, describe_operands(task_));
        const Tuning& tuning = settings_.lessons.tuning;
        const auto tuned = tuning.find(key);
        const bool is_tuned = tuned != tuning.end() && std::ranges::count(candidates, tuned->second) != 0;

        Knob& knob = claims_.knobs.try_emplace(key, Knob{candidates, is_tuned ? tuned->second : usual}).first->second;
        // Calls with equal operands may differ in their op or attributes, and so in what they can take.
        if (knob.candidates != candidates && std::ranges::count(candidates, knob.value) == 0) return usual;
        knob.tasks.push_back(static_cast<int>(&task_ - list_.tasks.data()));
        return knob.value;
    }

    /// Adds what keeps a launch of Quern's own from hanging the device, or from going wrong unnoticed.
    Launch made_safe(Launch launch, bool checks_loops) {
        if (launch.traits->groups_meet) {
            launch.pass("fault", add({Storage::Kind::fault})).pass("fault_code", stall_code);
            launch.pass(std::string(lap_argument), 0);
        }
        if (list_.pace.launch_seconds > 0) let_be_cut(launch, list_.pace, *this);
        if (checks_loops) {
            launch.define("CHECKS_LOOPS", ended_loops_code).pass("fault", add({Storage::Kind::fault}));
            launch.pass("check_turns", 2).pass("check_task", &task_ - list_.tasks.data());
        }
        return launch;
    }

private:
    Address add(const Storage& storage) {
        list_.storages.push_back(storage);
        return {static_cast<int>(list_.storages.size()) - 1};
    }

    const Task& task_;
    StepList& list_;
    const PlannerSettings& settings_;
    const Policy& policy_;
    Claims& claims_;
};

/// Counts each operand once. What it updates is left out, since only some of its rows are touched.
Size bytes_moved(const Call& call, const OpDefinition& op) {
    const auto bytes_in = [](const Operand& operand) { return size_in_bytes(operand.type, count_of(operand.shape)); };
    Size bytes = 0;
    for (std::size_t i = op.updated_inputs; i < call.inputs.size(); ++i)
        bytes = bytes + (op.traits->bytes_read ? op.traits->bytes_read(call, i, bytes_in(call.inputs[i]))
                                               : bytes_in(call.inputs[i]));
    for (const auto& output : std::span(call.outputs).subspan(op.updated_inputs)) bytes = bytes + bytes_in(output);
    return bytes;
}

bool is_for_driver(const Task& task, const Blueprint& blueprint) {
    if (task.node.op->name != "contiguous" || !is_dense(task.inputs[0])) return false;
    const Operand& x = task.inputs[0];
    return task.variant == nullptr || bytes_of(x.type, count_of(x.shape).max()) < blueprint.policy().driver_copy_limit;
}

/// An app's launch may be wrong in ways that a driver would answer with a crash.
Launch vetted(Launch launch, const Task& task, const StepList& list) {
    const auto demand = [&](bool holds, const std::string& rule) {
        if (holds) return;
        reject(task.node.where, task.node.label, "in the launch of '{}' by {}, {}", launch.function,
               task.variant->full_name(), rule);
    };
    demand(launch.group_size > 0, "`group_size` must be positive");
    demand(launch.groups.max() >= 0 && launch.local_bytes >= 0, "`groups` and `local_bytes` cannot be negative");
    for (const auto& [name, argument] : launch.arguments)
        if (const auto* address = std::get_if<Address>(&argument))
            demand(address->storage >= 0 && address->storage < std::ssize(list.storages),
                   fmt::format("'{}' must be the address of an operand or of scratch memory", name));
    launch.traits.to_change().chainable = launch.traits->chainable && launch.source.empty();
    return launch;
}

Claims make_list_steps(StepList& list, const Blueprint& blueprint, const PlannerSettings& settings) {
    Claims claims;
    std::map<int, int> last_writer;
    const bool checks_loops = has_quirk(blueprint.device, Quirk::ends_loops_early);
    list.pace = pace_of(blueprint);
    const std::vector<std::int64_t> units = unit_shares(list, blueprint.policy(), settings);
    Capabilities share = settings.device;
    list.steps.reserve(2 * list.tasks.size());
    for (int index = 0; index < std::ssize(list.tasks); ++index) {
        const Task& task = list.tasks[index];
        const auto is_empty = [](const Operand& operand) { return count_of(operand.shape).max() == 0; };
        if (std::ranges::all_of(task.outputs, is_empty)) continue;

        std::vector<int> dependencies;
        for (const auto& input : task.inputs)
            if (const auto writer = last_writer.find(input.address.storage); writer != last_writer.end())
                dependencies.push_back(writer->second);
        std::ranges::sort(dependencies);
        dependencies.erase(std::ranges::unique(dependencies).begin(), dependencies.end());
        const auto add = [&](Step::Kind kind, Launch launch) {
            list.steps.push_back(
                {.kind = kind, .dependencies = dependencies, .task = index, .launch = std::move(launch)});
            dependencies = {static_cast<int>(list.steps.size()) - 1};
        };
        const std::size_t first_step = list.steps.size();
        share.compute_units = units[index];
        const Call call{task.node.attributes, task.inputs, task.outputs, share, settings.options.precision};
        TaskWorkspace workspace(task, list, settings, blueprint.policy(), claims);
        if (is_for_driver(task, blueprint))
            add(Step::Kind::copy, {});
        else if (task.variant == nullptr)
            add(Step::Kind::host, {});
        else
            for (auto& launch : task.variant->dispatch(call, workspace))
                add(Step::Kind::kernel, task.variant->traits->built_in
                                            ? workspace.made_safe(std::move(launch), checks_loops)
                                            : vetted(launch, task, list));

        if (list.steps.size() == first_step) continue;
        list.steps.back().bytes = bytes_moved(call, *task.node.op);
        list.steps.back().flops = task.node.op->flops ? task.node.op->flops(call) : count_of(task.outputs[0].shape);
        if (list.pace.launch_seconds > 0) {
            const Size effort = effort_of(list.steps.back().flops, list.steps.back().bytes);
            for (Step& step : std::span(list.steps).subspan(first_step)) step.effort = effort;
        }
        for (const auto& output : task.outputs) last_writer[output.address.storage] = dependencies[0];
    }
    return claims;
}

/// Puts a list's counters and fault codes after those of the lists before it. A launch that has several codes keeps
/// each in an argument whose name begins with "fault_code". Those below zero are the same in every list.
void grant(Claims claims, std::size_t number, Blueprint& blueprint) {
    StepList& list = blueprint.lists[number];
    for (Storage& storage : list.storages)
        if (storage.kind == Storage::Kind::counters) storage.offset += blueprint.counter_bytes;
    for (Step& step : list.steps)
        for (auto& [name, argument] : step.launch.arguments)
            if (auto* code = std::get_if<Size>(&argument);
                code != nullptr && name.starts_with("fault_code") && code->min() > 0)
                *code = *code + std::ssize(blueprint.faults);
    for (auto& [key, knob] : claims.knobs) knob.list = number;
    blueprint.counter_bytes += claims.counter_bytes;
    blueprint.faults.insert(blueprint.faults.end(), claims.faults.begin(), claims.faults.end());
    blueprint.knobs.merge(claims.knobs);
}

}  // namespace

void make_steps(Blueprint& blueprint, const PlannerSettings& settings) {
    std::vector<Claims> claims(blueprint.lists.size());
    parallel_for(std::ssize(claims),
                 [&](std::int64_t i) { claims[i] = make_list_steps(blueprint.lists[i], blueprint, settings); });
    for (std::size_t i = 0; i < claims.size(); ++i) grant(std::move(claims[i]), i, blueprint);
}

}  // namespace quern::detail
