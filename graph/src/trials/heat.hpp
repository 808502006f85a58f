#pragma once

#include <set>

#include "graph/src/trials/race_budget.hpp"
#include "graph/src/trials/small_call.hpp"

namespace quern::detail {

/// What the heats of a blueprint share.
struct Track {
    const Blueprint& blueprint;
    const Lessons& lessons;
    const Device& device;
    /// Each heat takes its time from this.
    RaceBudget& budget;
};

/// Times one call of a plan as the plan has it, and in other ways.
///
/// The call keeps its fusions, its columns and a few hundred rows, and enough of a weight or a KV cache to fill the
/// device and to pass most caches.
class Heat {
public:
    /// `is_free` says that the start would spend the same time on the task's programs anyway, so that it does not
    /// count. Throws a GraphError if the call cannot be made small.
    Heat(const Task& task, const StepList& list, bool is_free, const Track& track);

    /// Builds the task's own programs, and returns false if the budget did not last for all.
    bool build_usual() const;
    std::set<std::string> unbuilt_programs(const SmallCall::Choices& choices) const;
    /// The time that the call takes with these choices, as a share of the usual. Nothing if it cannot be told, for want
    /// of a working kernel or clock.
    std::optional<double> share_of(const SmallCall::Choices& choices);

private:
    struct Runner {
        Trial trial;
        Plan plan;
        /// Its best so far.
        double seconds = 0;
    };

    void build(const std::string& source, bool is_free) const;
    /// It has run once.
    Runner enter(SmallCall::Choices choices, bool is_free);
    void time_run(Runner& runner) const;

    const Task& task_;
    const StepList& list_;
    bool is_free_;
    const Track& track_;
    std::optional<SmallCall> call_;
    std::optional<Runner> usual_;
};

}  // namespace quern::detail
