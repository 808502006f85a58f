// Plans, builds the programs, and plans again without any variant that the device's compiler turned down, that
// fails its first-use check, or that turns out not to hold the range of its weights.
#include "graph/src/entry/compile.hpp"

#include <algorithm>

#include "graph/src/trials/first_use.hpp"
#include "graph/src/compile/weights.hpp"
#include "graph/src/compile/tuning_file.hpp"
#include "graph/src/compile/fit.hpp"
#include "graph/src/run/debugger.hpp"
#include "graph/src/run/plan_state.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/base/logging.hpp"
#include "runtime/src/base/parallel.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/device/program_cache.hpp"

namespace quern {
namespace detail {
namespace {

struct Build {
    /// Both null for a chain.
    const Launch* launch = nullptr;
    const Task* task = nullptr;
    Program program{};
    std::string failure{};
    bool group_too_large = false;
};

std::map<std::string, Build> build_all(const Blueprint& blueprint, ProgramCache& cache,
                                       const std::function<void(const Progress&)>& on_progress) {
    std::map<std::string, Build> builds;
    std::vector<std::pair<const std::string, Build>*> pending;
    for (const auto& list : blueprint.lists)
        for (const auto& chain : list.chains)
            if (const auto [entry, is_new] = builds.try_emplace(chain_text(chain.shape)); is_new)
                pending.push_back(&*entry);
    for (const auto& list : blueprint.lists)
        for (const auto& step : list.steps) {
            if (step.kind != Step::Kind::kernel) continue;
            const auto [entry, is_new] =
                builds.try_emplace(program_key(step.launch), Build{&step.launch, &list.tasks[step.task]});
            if (is_new) pending.push_back(&*entry);
        }

    std::mutex mutex;
    Progress progress{"compiling kernels", 0, std::ssize(pending)};
    const auto build_one = [&](std::int64_t index) {
        auto& [key, build] = *pending[index];
        try {
            const Launch* launch = build.launch;
            // Some drivers abort instead of refusing. Quern's own variants know the limits, which some understate.
            if (launch != nullptr && !build.task->variant->built_in &&
                launch->local_bytes > blueprint.device.local_bytes)
                fail<BuildError>("it needs {} of local memory, but the device has {}",
                                 describe_bytes(launch->local_bytes), describe_bytes(blueprint.device.local_bytes));
            build.program = cache.get(launch != nullptr ? program_text(*launch) : key);
            build.group_too_large =
                launch != nullptr && cache.group_size_limit(build.program, entry_name(*launch)) < launch->group_size;
            if (build.group_too_large) build.failure = "the driver does not allow it so many items in a group";
        } catch (const BuildError& error) {
            build.failure = error.what();
        }
        const std::scoped_lock lock(mutex);
        ++progress.done;
        if (on_progress) on_progress(progress);
    };
    // The compiler is the device's own, whichever family has been asked for.
    if (policy_of(*blueprint.graph.registry, identified(blueprint.device).family).compiles_in_parallel)
        parallel_for(progress.total, build_one);
    else
        for (std::int64_t i = 0; i < progress.total; ++i) build_one(i);
    return builds;
}

/// Changes the settings so that the next plan avoids the failure, or throws if nothing else could run the task.
void avoid(const Build& build, const Blueprint& blueprint, PlannerSettings& settings) {
    if (build.task == nullptr) {
        log(LogLevel::warning, "a persistent kernel did not build; {}", build.failure);
        settings.chain = false;
        return;
    }
    const Node& node = build.task->node;
    const Variant& variant = *build.task->variant;
    const auto is_fallback = [&](const Variant& one) {
        return policy_of(*blueprint.graph.registry, one.family).is_fallback;
    };
    // A launch that is already over the limit of its own plan would not heed a lower one.
    if (const std::int64_t items = build.launch->group_size;
        build.group_too_large && is_fallback(variant) && items > 1 && items <= blueprint.device.max_group_size) {
        settings.device.max_group_size = std::min(settings.device.max_group_size, items / 2);
        return;
    }
    const std::string message = fmt::format("{}: {} did not build ({}); {}", node.label, variant.full_name(),
                                            describe(node.where), build.failure);
    const auto is_alternative = [&](const Variant& other) {
        return &other != &variant && is_fallback(other) &&
               !settings.excluded.contains(node.op->name + " " + other.full_name());
    };
    // A fused op that only tuned families run falls back on its parts.
    const bool has_parts = node.op->internal && !is_fallback(variant);
    if (!has_parts && std::ranges::none_of(node.op->variants, is_alternative)) throw BuildError(message);
    if (settings.excluded.emplace(node.op->name + " " + variant.full_name(), "did not build").second)
        log(LogLevel::warning, "{}", message);
}

PlannerSettings settings_for(const Capabilities& device, const CompileOptions& options) {
    const DebugOptions& debug = options.debug;
    if (debug.tolerance && !(*debug.tolerance >= 0))
        fail<ArgumentError>("compile: the tolerance is {}, but must be zero or more", *debug.tolerance);
    return {.device = device,
            .precision = options.precision,
            .fuse = options.fuse && !debug.on_value && !debug.stop_at_nan,
            .chain = !is_on(debug),
            .check_first_use = true,
            .replay = !is_on(debug),
            .debug = debug};
}

}  // namespace

PlannerSettings settings_on(const Device& device, const CompileOptions& options) {
    PlannerSettings settings = settings_for(device.capabilities(), options);
    settings.tuning = load_tuning(device);
    return settings;
}

Blueprint plan_on(const Device& device, const GraphData& graph, const std::vector<int>& outputs,
                  PlannerSettings settings) {
    settings.placed_layout = [&](const Weight& weight) { return device.context().weights().layout_of(weight); };
    return Planner(std::move(settings)).plan(graph, outputs);
}

std::unique_ptr<DevicePlan> build_on(const Device& device, const GraphData& graph, const std::vector<int>& outputs,
                                     PlannerSettings settings,
                                     const std::function<void(const Progress&)>& on_progress) {
    // These stay on the device from one attempt to the next.
    std::vector<WeightStore::Handle> placed;
    while (true) {
        Blueprint blueprint = plan_on(device, graph, outputs, settings);
        check_fit(blueprint, device);
        Programs programs;
        const auto builds = build_all(blueprint, device.context().programs(), on_progress);
        for (const auto& [key, build] : builds) {
            if (build.failure.empty())
                programs[key] = build.program;
            else
                avoid(build, blueprint, settings);
        }
        if (programs.size() != builds.size()) continue;
        if (settings.check_first_use && !pass_first_use(blueprint, device, settings, on_progress)) continue;
        auto plan = std::make_unique<DevicePlan>(device, std::move(blueprint), programs, settings, on_progress);
        WeightStore& store = device.context().weights();
        if (pass_weight_range(plan->blueprint(), store, settings)) return plan;
        for (const auto& [value, layout] : plan->blueprint().weights)
            if (const auto& weight = plan->blueprint().graph.values[value].weight)
                placed.push_back(store.find(*weight, layout));
    }
}

Plan compile_with(const Graph& graph, const std::vector<Value>& outputs, const Device& device, PlannerSettings settings,
                  const std::function<void(const Progress&)>& on_progress) {
    const std::vector<int> numbers = checked_outputs(graph, outputs);
    return Plan(std::make_shared<PlanState>(graph, numbers,
                                            build_on(device, graph.data(), numbers, std::move(settings), on_progress)));
}

}  // namespace detail

Plan compile(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
             const CompileOptions& options) {
    return detail::compile_with(graph, outputs, device, detail::settings_on(device, options), options.on_progress);
}

std::string explain(const Graph& graph, const std::vector<Value>& outputs, const Capabilities& device,
                    const CompileOptions& options) {
    return detail::Planner(detail::settings_for(device, options)).plan(graph, outputs).explain();
}

MemoryUse estimate_memory(const Graph& graph, const std::vector<Value>& outputs, const Capabilities& device,
                          const CompileOptions& options) {
    return detail::Planner(detail::settings_for(device, options)).plan(graph, outputs).memory();
}

}  // namespace quern
