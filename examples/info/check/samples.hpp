// Small calls of every op that has a kernel. `quern-info check` runs them.
#pragma once

#include "graph/src/trials/trial.hpp"

namespace quern::info {

using detail::Trial;

/// Builds a graph in which one op, perhaps with others fused into it, does the work, and returns its outputs.
using Sample = std::function<std::vector<Value>(Trial&)>;

/// An elementwise op has one without an entry in the table.
std::vector<Sample> samples_of(const OpDefinition& op);

/// Fills the table of samples.
struct SampleWriter {
    /// `build` takes a trial, and gives a value or a vector of them.
    template <class Build>
    void operator()(const char* op, const Build& build) {
        table.emplace(op, [build](Trial& trial) { return std::vector<Value>{build(trial)}; });
    }

    std::multimap<std::string, Sample, std::less<>> table;
};

/// Products, attention and rope, whose variants each serve their own formats and numbers of tokens.
void add_transformer_samples(SampleWriter& add);
/// Convolutions, other windows, and recurrences.
void add_signal_samples(SampleWriter& add);
/// The steps of optimisers, and the layers that they train.
void add_training_samples(SampleWriter& add);
/// The ops that only backward passes use.
void add_gradient_samples(SampleWriter& add);

}  // namespace quern::info
