#include "graph/src/trials/heat.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "ops/src/codegen/program_text.hpp"
#include "runtime/src/base/logging.hpp"
#include "runtime/src/device/crash_memory.hpp"
#include "runtime/src/device/program_cache.hpp"

namespace quern::detail {
namespace {

constexpr auto heat_rounds = std::to_array<SmallCall::Round>({
    {.length = 8192, .symbol_reach = 1024, .enough = 1, .keeps_columns = true},
    {.length = 4096, .symbol_reach = 1024, .enough = 1, .keeps_columns = true},
    {.length = 2048, .symbol_reach = 256, .enough = 1, .keeps_columns = true},
    {.length = 1024, .symbol_reach = 63, .enough = 1, .keeps_columns = true},
    {.length = 2048, .symbol_reach = 63, .enough = 4, .keeps_programs = false},
    {.length = 512, .symbol_reach = 7, .enough = 4, .keeps_programs = false},
    {.length = 16, .symbol_reach = 1, .enough = 4, .keeps_programs = false},
});
/// What a launch adds to its kernel's own time.
constexpr double launch_seconds = 3e-6;
/// The first runs find the device's clock still low.
constexpr int most_laps = 8;
constexpr double enough_seconds = 0.03;

/// About one if it takes the device some milliseconds, and the host little longer to place.
double cost_of_heat(const SmallCall::Work& work, const Capabilities& device) {
    const bool is_large = !device.shared_memory;
    return std::max(work.flops / (is_large ? 2e10 : 4e9), work.values / (is_large ? 4e7 : 2e7));
}

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point then) { return std::chrono::duration<double>(Clock::now() - then).count(); }

/// Takes the time that it lives from a budget.
class Expense {
public:
    explicit Expense(RaceBudget& budget) : budget_(budget) {}
    Expense(const Expense&) = delete;
    Expense& operator=(const Expense&) = delete;
    ~Expense() { budget_.spend(seconds()); }

    double seconds() const { return seconds_since(began_); }

private:
    RaceBudget& budget_;
    Clock::time_point began_ = Clock::now();
};

}  // namespace

Heat::Heat(const Task& task, const StepList& list, bool is_free, const Track& track)
    : task_(task), list_(list), is_free_(is_free), track_(track) {
    const Expense expense(track.budget);
    const auto cost_of = [&](const SmallCall::Work& work) { return cost_of_heat(work, track.blueprint.device); };
    call_.emplace(task, list, track.blueprint, track.lessons, track.device, heat_rounds, cost_of);
    if (cost_of(call_->work()) > heat_rounds.back().enough) throw GraphError("the call cannot be made small");
}

std::set<std::string> Heat::unbuilt_programs(const SmallCall::Choices& choices) const {
    const auto [trial, settings] = call_->form(choices);
    std::set<std::string> sources;
    for (const Step& step : trial.steps(settings).steps)
        if (step.kind == Step::Kind::kernel) sources.insert(program_text(step.launch));
    ProgramCache& programs = Context::of(track_.device).programs();
    std::erase_if(sources, [&](const std::string& source) { return programs.has_built(source); });
    return sources;
}

void Heat::build(const std::string& source, bool is_free) const {
    Context& context = Context::of(track_.device);
    // Even one death is too high a price for a kernel that the plan can do without.
    if (CrashMemory(context.capabilities(), context.cache()).standing_of(source) != CrashMemory::Standing::clear)
        throw BuildError("a process has died while it built it");
    const bool is_new = !context.programs().has_built(source);
    const auto began = Clock::now();
    context.programs().get(source);
    if (is_new) track_.budget.note_build(seconds_since(began), is_free);
}

bool Heat::build_usual() const {
    for (const std::string& source : unbuilt_programs({})) {
        if (!is_free_ && !track_.budget.admits(1, true)) return false;
        const Expense expense(track_.budget);
        build(source, is_free_);
    }
    return true;
}

Heat::Runner Heat::enter(SmallCall::Choices choices, bool is_free) {
    const Capabilities& about = track_.device.capabilities();
    const CacheFolders& cache = Context::of(track_.device).cache();
    for (;; choices.index_end /= 2) {
        auto [trial, settings] = call_->form(choices);
        const StepList steps = trial.steps(settings);
        if (std::ranges::count(steps.steps, Step::Kind::host, &Step::kind) != 0)
            throw GraphError("no variant takes it");
        const std::string code = "a race of\n" + code_of(steps);
        if (CrashMemory(about, cache).standing_of(code) != CrashMemory::Standing::clear)
            throw BuildError("a process has died while it tried it");
        for (const Step& step : steps.steps)
            if (step.kind == Step::Kind::kernel) build(program_text(step.launch), is_free);

        Plan plan = trial.ready_plan(settings);
        try {
            const CrashWatch watch(about, cache, code);
            plan.run();
            return {std::move(trial), std::move(plan)};
        } catch (const ArgumentError&) {
            if (choices.index_end == 1) throw;
        }
    }
}

void Heat::time_run(Runner& runner) const {
    runner.plan.start_profiling();
    runner.plan.run();
    double kernels = 0, launches = 0;
    // The copies that a trial makes of what the op updates are no part of the call.
    for (const ProfileRecord& record : runner.plan.stop_profiling().records)
        if (record.ops == task_.node.op->name)
            kernels += 1e-9 * static_cast<double>(record.ended - record.started), launches += launch_seconds;
    if (kernels > 0 && (runner.seconds == 0 || kernels + launches < runner.seconds))
        runner.seconds = kernels + launches;
}

std::optional<double> Heat::share_of(const SmallCall::Choices& choices) {
    const Expense expense(track_.budget);
    if (!usual_) usual_.emplace(enter({}, is_free_));
    try {
        Runner rival = enter(choices, false);
        const double ready = expense.seconds();
        for (int lap = 0; lap < most_laps; ++lap) {
            time_run(*usual_), time_run(rival);
            // A long run needs no second look.
            if (expense.seconds() - ready > (lap == 0 ? 4 : 1) * enough_seconds) break;
        }
        if (usual_->seconds == 0 || rival.seconds == 0) return {};
        return rival.seconds / usual_->seconds;
    } catch (const Error& error) {
        log(LogLevel::info, "a rival of {} did not run: {}", task_.variant->full_name(), error.what());
        return {};
    }
}

}  // namespace quern::detail
