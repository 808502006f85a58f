#pragma once

#include <atomic>

#include "graph/src/ir/graph_data.hpp"
#include "quern/plan.hpp"

namespace quern::detail {

/// A run that has got past such a node is not cancelled, so that an optimiser updates all its parameters or none.
inline bool commits_run(const Node& node) { return node.op->name == "admit_batch"; }

/// What an executor needs before it can run. Values are known by their numbers in the graph.
struct Demands {
    /// Those that some step uses.
    std::vector<int> inputs, states;
    /// Those that must have a value, besides the ones in the requirements and in the shapes of inputs and outputs.
    std::vector<Symbol> symbols;
    std::vector<Requirement> requirements;
};

/// Runs that follow each other. Both functions are called in the order of the runs, while no device is at work.
struct Series {
    std::int64_t count = 0;
    /// Writes a run's inputs, and gives its sizes.
    std::function<const std::vector<Binding>&(std::int64_t run)> before;
    /// May read its outputs.
    std::function<void(std::int64_t run, const std::vector<Binding>& bindings)> after;
};

/// Runs a graph, on one device or on several. Its arguments have been checked.
class Executor {
public:
    Executor() = default;
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    virtual ~Executor() = default;

    virtual Demands demands() const = 0;
    virtual bool can_bind_on(const Device& device) const = 0;

    virtual void write_input(int value, HostData values) = 0;
    /// A value that is both an input and an output is bound as the input.
    virtual void bind(int value, const Tensor& tensor) = 0;
    /// Builds what these runs need, if that has been left for later.
    virtual void prepare(const RunSizes& /*runs*/) {}
    /// With `cancelled`, it throws a CancelledError soon after that is set.
    virtual void run(std::span<const Binding> bindings, const std::atomic<bool>* cancelled) = 0;
    virtual void run_series(const Series& series) {
        for (std::int64_t number = 0; number < series.count; ++number) {
            const std::vector<Binding>& bindings = series.before(number);
            run(bindings, nullptr);
            series.after(number, bindings);
        }
    }
    virtual void read_output(int value, std::int64_t count, HostSpace values) = 0;
    /// Where the last run has left an output's bytes in the host's memory, or null.
    virtual const std::byte* output_on_host(int /*value*/) const { return nullptr; }

    virtual std::string explain() const = 0;
    virtual MemoryUse memory() const = 0;
    virtual void start_profiling() = 0;
    virtual Profile stop_profiling() = 0;
};

}  // namespace quern::detail
