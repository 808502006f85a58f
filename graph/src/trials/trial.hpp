#pragma once

#include "graph/src/plan/planner.hpp"

namespace quern::detail {

/// How much of an output must be close to its reference. See `gross_discrepancy`.
enum class Agreement : bool { all_values, most_values };

/// A small graph with seeded data, on which kernels are compared with the references. The data and the right results
/// are made when it first runs, so a trial that is only planned is cheap.
class Trial {
public:
    /// Floats are spread evenly over it. Integers count down from below `high`, and start again after `low`.
    struct Range {
        double low = -2, high = 2;
    };

    explicit Trial(Device device, const OpRegistry& registry = OpRegistry::standard())
        : graph(registry), device_(std::move(device)) {}

    /// A symbol of the trial's graph that has the name and bounds of `like`, and runs with this value.
    Size symbol(const Symbol& like, std::int64_t value);
    Value input(Type type, const Shape& shape, Range range);
    Value input(Type type, const Shape& shape) { return input(type, shape, Range{}); }
    /// The range is divided by the root of a row's length, so that a product with it keeps about the size of x.
    Value weight(Type type, const Extents& shape, Range range);
    Value weight(Type type, const Extents& shape) { return weight(type, shape, Range{}); }
    Value state(Type type, const Extents& shape);

    const std::vector<Binding>& bindings() const { return bindings_; }
    /// The steps that a run with these settings takes. They point into the trial's registry. Throws a
    /// GraphError if the symbols' values do not suit an op.
    StepList steps(const PlannerSettings& settings) const;
    /// Runs the references, unless they have run. Throws an ArgumentError if they refuse the data.
    void prepare();
    /// Runs those steps, and says how their results differ from the references', or nothing if they agree.
    std::string run(const PlannerSettings& settings, Agreement agreement = Agreement::all_values);

    Graph graph;
    std::vector<Value> outputs;

private:
    struct Source {
        Value value;
        Range range;
        /// For a state.
        std::optional<Tensor> tensor{};
        std::vector<std::byte> bytes{};
    };

    void write_states();
    std::string state_discrepancy(double tolerance) const;

    Device device_;
    std::vector<Binding> bindings_;
    std::vector<Source> sources_;
    /// Every value of the graph, once the references have run.
    std::vector<HostArray> expected_;
};

/// The list's first task that this variant runs, or null.
const Task* task_run_by(const StepList& list, const Variant& variant);
/// Equal for lists that run the same programs.
std::string programs_of(const StepList& list);

}  // namespace quern::detail
