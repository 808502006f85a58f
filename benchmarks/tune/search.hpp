// Finds the fastest value of each knob in a graph's plan.
#pragma once

#include "graph/src/plan/settings.hpp"

namespace quern::bench {

struct Workload {
    const Graph& graph;
    /// An f32 value by which candidates are checked.
    Value output;
    /// Sets a plan's inputs for so many tokens. Runs that are fed alike must have the same result.
    std::function<void(Plan&, std::int64_t tokens)> feed;
    /// Fills the graph's state, once, before anything is measured.
    std::function<void(Plan&)> prepare{};
};

struct SearchOptions {
    /// Only knobs whose keys contain it are searched.
    std::string filter{};
    /// Timed runs of each candidate.
    std::int64_t repeats = 5;
    /// Takes progress and warnings, a line at a time.
    std::function<void(const std::string&)> tell = [](const std::string&) {};
};

struct TunedKnob {
    std::string key;
    std::int64_t usual = 0, winner = 0;
    /// For one task, by candidate. Those that failed are absent.
    std::map<std::int64_t, double> microseconds{};
};

/// The knobs that offer a choice, in the order of their step lists. Stored tuning is ignored. Throws an Error if
/// the result is not finite with the usual values, or is wrong with all the winners together.
std::vector<TunedKnob> search_knobs(const Workload& workload, const Device& device, const detail::PlanOptions& plan,
                                    const SearchOptions& options = {});

}  // namespace quern::bench
