#include "graph/src/trials/races.hpp"

#include <algorithm>
#include <list>

#include "graph/src/compile/executable.hpp"
#include "graph/src/plan/contests.hpp"
#include "graph/src/plan/selection.hpp"
#include "graph/src/trials/heat.hpp"
#include "ops/src/core/proof.hpp"
#include "quern/version.hpp"
#include "runtime/src/base/logging.hpp"
#include "runtime/src/device/compile_helpers.hpp"

namespace quern::detail {
namespace {

// A finding is one of these, then for a rival its name, and then a colon and words for the reader.
constexpr std::string_view usual_stands = "usual", won_by = "won by ";

/// A rival must take at most this share of the time. The usual choice has had more thought, and timings are noisy.
constexpr double winning_share = 0.9;
/// No second heat could make up for this.
constexpr double hopeless_share = 2;
constexpr std::size_t most_rivals = 2;

std::string usual_because(std::string_view reason) { return fmt::format("{}: {}", usual_stands, reason); }

std::string winner_in(std::string_view finding) {
    if (!finding.starts_with(won_by)) return "";
    finding.remove_prefix(won_by.size());
    return std::string(finding.substr(0, finding.find(':')));
}

/// A task, where it stands in the blueprint.
struct Entry {
    const StepList* list = nullptr;
    const Task* task = nullptr;
    double flops = 0;
    /// Whether the list is built at once.
    bool is_wanted = false, is_link = false;

    /// A race is cut to a few hundred rows, so it is the most like a list that has so many.
    auto merit() const { return std::tuple{!is_link, is_wanted, list->tokens.min <= 256, flops}; }
};

struct OpenContest {
    const Contest* contest = nullptr;
    /// The call that stands for all.
    Entry entry{};
    /// Their share of a run's arithmetic, weighted by how common such runs are.
    double weight = 0;
};

std::vector<Entry> entries_of(const StepList& list, bool is_wanted) {
    std::vector<Entry> entries;
    entries.reserve(list.tasks.size());
    for (const Task& task : list.tasks) entries.push_back({&list, &task, 0, is_wanted});
    for (const Step& step : list.steps) entries[step.task].flops += static_cast<double>(step.flops.max());
    for (const Chain& chain : list.chains)
        for (const Step& link : std::span(list.steps).subspan(chain.first_step, chain.kinds.size()))
            entries[link.task].is_link = true;
    return entries;
}

std::vector<Entry> entries_of(const Blueprint& blueprint, const PlanOptions& options) {
    ListNumbers wanted;
    for (const RunSizes& runs : options.prepared) wanted.merge(lists_for(blueprint, runs));
    std::vector<Entry> all;
    for (std::size_t i = 0; i < blueprint.lists.size(); ++i)
        std::ranges::move(entries_of(blueprint.lists[i], !options.on_demand || wanted.contains(i)),
                          std::back_inserter(all));
    return all;
}

std::vector<OpenContest> open_contests(const std::vector<Entry>& entries) {
    std::map<const StepList*, double> flops;
    for (const Entry& entry : entries) flops[entry.list] += entry.flops;
    std::map<std::string, OpenContest> by_name;
    std::map<std::pair<std::string, const StepList*>, double> shares;
    for (const Entry& entry : entries)
        for (const Contest& contest : entry.task->contests) {
            OpenContest& open = by_name[contest.name];
            if (open.contest == nullptr || entry.merit() > open.entry.merit())
                open.contest = &contest, open.entry = entry;
            const std::int64_t rows = most_rows_of(*entry.task);
            const double commonness = (rows == 1 || rows > 32 ? 1 : 0.1) * (entry.is_wanted ? 1 : 0.1);
            const double share = shares[{contest.name, entry.list}] += entry.flops / flops[entry.list];
            open.weight = std::max(open.weight, share * commonness);
        }
    std::vector<OpenContest> contests;
    contests.reserve(by_name.size());
    for (const auto& [name, open] : by_name) contests.push_back(open);
    // Another layout would bring other contests over variants, so one over a layout goes before those of its calls.
    std::ranges::stable_sort(contests, std::greater{}, [](const OpenContest& open) {
        return open.weight * (open.contest->is_over_layout ? 2 : 1);
    });
    return contests;
}

/// The first weight that it reads in tiles, if any.
std::optional<int> weight_of(const Entry& entry) {
    const Task& task = *entry.task;
    for (std::size_t i = 0; i < task.inputs.size(); ++i)
        if (const Storage& storage = entry.list->storages[task.inputs[i].address.storage];
            storage.kind == Storage::Kind::weight && task.node.op->traits->reads_tiles(task.node.attributes, i))
            return storage.owner;
    return {};
}

/// A layout must serve every range, so a contest over it also has a heat with many rows of the same weight.
std::vector<Entry> entries_for(const OpenContest& open, const std::vector<Entry>& all) {
    const Entry& first = open.entry;
    const Entry* second = nullptr;
    for (const Entry& other : all)
        if (open.contest->is_over_layout && most_rows_of(*other.task) > most_rows_of(*first.task) &&
            weight_of(other) == weight_of(first) && (second == nullptr || other.merit() > second->merit()))
            second = &other;
    return second == nullptr ? std::vector{first} : std::vector{first, *second};
}

/// The heats of one contest.
class Heats {
public:
    Heats(const std::vector<Entry>& calls, const Track& track) : budget_(track.budget) {
        // A program that a race builds would otherwise have taken a helper's time, not the start's.
        const bool builds_alone = !has_compile_helpers(Context::of(track.device));
        for (const Entry& call : calls)
            heats_.emplace_back(*call.task, *call.list, call.is_wanted && builds_alone, track);
    }

    /// The product of a rival's shares. Half a race would decide nothing, so it runs in all heats or in none.
    std::optional<double> share_of(const SmallCall::Choices& choices, bool is_first) {
        if (!std::ranges::all_of(heats_, &Heat::build_usual)) return {};
        std::set<std::string> lacked;
        for (const Heat& heat : heats_) lacked.merge(heat.unbuilt_programs(choices));
        if (!budget_.admits(std::ssize(lacked), is_first)) return {};
        double share = 1;
        for (Heat& heat : heats_) {
            const std::optional<double> of_heat = heat.share_of(choices);
            if (!of_heat) return {};
            share *= *of_heat;
            // A layout that wins one heat and loses the other by far would surprise whoever needs only that.
            if (*of_heat >= hopeless_share) return std::max(share, hopeless_share);
        }
        return share;
    }

private:
    const RaceBudget& budget_;
    std::list<Heat> heats_;
};

/// Returns the finding.
std::string race(const OpenContest& open, const std::vector<Entry>& entries, const Track& track) {
    const Contest& contest = *open.contest;
    Heats heats(entries_for(open, entries), track);
    std::string results, winner;
    double best = winning_share;
    for (const Variant* rival : std::span(contest.rivals).first(std::min(contest.rivals.size(), most_rivals))) {
        SmallCall::Choices choices{.variant = contest.is_over_layout ? "" : rival->full_name()};
        if (contest.is_over_layout) choices.layout = wish_of(*rival, *open.entry.task, {track.blueprint.device});
        const std::optional<double> share = heats.share_of(choices, rival == contest.rivals.front());
        results += fmt::format("{}{} {}", results.empty() ? "" : ", ", rival->full_name(),
                               share ? fmt::format("took {:.2f} of the time", *share) : "was not timed");
        if (share && *share < best) best = *share, winner = rival->full_name();
    }
    return winner.empty() ? usual_because(results) : fmt::format("{}{}: {}", won_by, winner, results);
}

}  // namespace

bool Races::are_held(const PlannerSettings& settings, const OpRegistry& registry) {
    return !is_measured(settings.device, registry) && settings.options.race_seconds > 0 &&
           settings.options.preferred.empty();
}

Races::Races(Device device, const PlannerSettings& settings, ProgressHandler on_progress)
    : device_(std::move(device)),
      settings_(settings),
      on_progress_(std::move(on_progress)),
      budget_(settings.options.race_seconds) {}

Verdict Races::verdict_on(const std::string& contest) const {
    // The last of these tell a device from the same one with a family or its features turned off.
    const Capabilities& about = settings_.device;
    return {device_, contest,
            fmt::format("{} {} {} {} {}", version(), static_cast<int>(about.family), about.shuffle_lanes,
                        about.integer_dots, about.half_arithmetic)};
}

std::optional<std::string> Races::winner_of(const std::string& contest) {
    const auto [entry, is_new] = winners_.try_emplace(contest);
    if (const auto finding = is_new ? verdict_on(contest).recall() : std::nullopt) entry->second = winner_in(*finding);
    return entry->second;
}

bool Races::settle(const Blueprint& blueprint, const Lessons& lessons) {
    const std::vector<Entry> entries = entries_of(blueprint, settings_.options);
    const std::vector<OpenContest> contests = open_contests(entries);
    const Track track{blueprint, lessons, device_, budget_};
    const auto finding_of = [&](const OpenContest& open, const Verdict& verdict) {
        // Alone, a link says nothing of what its chain would lose without it.
        if (open.entry.is_link) return usual_because("it is a link of a persistent kernel");
        if (budget_.is_spent()) return usual_because("there was no time for a race");
        if (!verdict.can_be_kept()) return usual_because("no verdict can be kept");
        try {
            return race(open, entries, track);
        } catch (const Error& error) {
            return usual_because(fmt::format("the race failed: {}", error.what()));
        }
    };

    bool stands = true;
    Progress progress{"racing kernels", 0, std::ssize(contests)};
    for (const OpenContest& open : contests) {
        const std::string& name = open.contest->name;
        const Verdict verdict = verdict_on(name);
        // Another process may have settled it meanwhile.
        std::optional<std::string> finding = verdict.recall();
        if (!finding) finding = verdict.keep(finding_of(open, verdict), usual_because("no verdict can be kept"));
        log(LogLevel::info, "{}: {}", name, *finding);
        const bool has_changed = !winners_[name].emplace(winner_in(*finding)).empty();
        ++progress.done;
        if (on_progress_) on_progress_(progress);
        if (has_changed && open.contest->is_over_layout) return false;
        stands = stands && !has_changed;
    }
    return stands;
}

}  // namespace quern::detail
