#pragma once

#include <functional>

#include "quern/graph.hpp"
#include "quern/precision.hpp"
#include "quern/profile.hpp"

namespace quern {

namespace detail {
class PlanState;
struct RunState;
}  // namespace detail

/// How far `compile` has come.
struct Progress {
    /// For display, as "compiling kernels", which counts programs, or "placing weights", which counts bytes.
    std::string_view task{};
    /// How much of that task is done, out of how much.
    std::int64_t done = 0;
    std::int64_t total = 0;
};

/// Ways to look inside a run. With any of them, a run waits for each op and reads its results back.
struct DebugOptions {
    /// Sees a copy of each `named` value as soon as it is made. The plan is not fused. An exception stops the run.
    std::function<void(const std::string& name, const Tensor& value)> on_value{};
    /// Throws a NumericError that names the first op whose result holds a NaN. The plan is not fused.
    bool stop_at_nan = false;
    /// Gives each step's inputs to its reference too, and throws a NumericError at the first that differs.
    bool check_steps = false;
    /// The relative L2 error that `check_steps` allows. Default: 1e-2 for a step that may round, else 1e-4.
    std::optional<double> tolerance{};
};

/// Has a value computed, or a state kept, on one of a plan's devices.
struct Placement {
    /// An op's result, or a state.
    Value value;
    /// Its place in the list of devices, or its rank in a cluster.
    int device = 0;
};

/// Some values of a symbol, with both ends: `{tokens, 1}` is one value, and `{tokens, 1, 32}` are many.
struct SymbolRange {
    /// From `Graph::symbol`.
    Size symbol;
    /// The least value and the greatest.
    std::int64_t min = 0;
    std::int64_t max = min;
};

/// The runs in which each of these symbols is within its range. Any other symbol may have any value.
using RunSizes = std::vector<SymbolRange>;

/// Options of `compile`, `explain` and `estimate_memory`.
struct CompileOptions {
    /// Whether products may round their operands.
    Precision precision = Precision::fast;
    /// Without it, the graph is neither rewritten nor fused, and every op is a step of its own.
    bool fuse = true;
    /// Called by one thread at a time. An exception from it stops `compile`.
    std::function<void(const Progress&)> on_progress{};
    /// Off by default.
    DebugOptions debug{};
    /// With several devices: how much of the weights and state each should hold, as {3, 1}, as far as its memory
    /// allows. Default: in proportion to their memory.
    std::vector<double> shares{};
    /// With several devices: these replace the automatic cut. In the order in which ops were added to the graph, one
    /// that is not placed goes with the next that is, or else with the last.
    std::vector<Placement> placements{};
    /// With one device: leaves the kernels for each range of sizes to the first run that needs them. That run then
    /// takes longer, calls `on_progress`, and may throw what `compile` would. Otherwise no run compiles anything.
    bool on_demand = false;
    /// With `on_demand`: `compile` does `Plan::prepare` for each of these, while the weights load.
    std::vector<RunSizes> prepare_for{};
    /// On a GPU that Quern has not been measured on: about how long `compile` may spend on building and timing other
    /// kernels than the usual ones. What it chooses is kept for good. Zero takes the usual kernels, whatever is kept.
    double race_seconds = 1;
    /// `compile` first shows this the graph and its outputs, so that one which other code has built can be saved, drawn
    /// or explained for another device. An exception from it stops `compile`.
    std::function<void(const Graph&, const std::vector<Value>& outputs)> on_graph{};
};

/// Device memory, in bytes.
struct MemoryUse {
    /// As they lie on the device. Other plans may share them.
    std::int64_t weights = 0;
    /// The tensors given to `Graph::state`.
    std::int64_t state = 0;
    /// Inputs, outputs and the values between them.
    std::int64_t activations = 0;

    /// The sum of all kinds.
    std::int64_t total() const { return weights + state + activations; }
};

/// A run that has been started. Its destructor waits for it.
class Run {
public:
    Run(Run&&) noexcept = default;
    Run& operator=(Run&&) noexcept = default;
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() = default;

    /// Waits for its end. Throws what `Plan::run` would, or a CancelledError.
    void wait();
    /// Stops it after the steps that the device has, whose writes state keeps. An optimiser's updates are never cut.
    void cancel();

private:
    friend class Plan;
    explicit Run(std::shared_ptr<detail::RunState> state) : state_(std::move(state)) {}
    std::shared_ptr<detail::RunState> state_;
};

/// A graph made ready for its devices. One thread at a time may use it. It does not need the graph to live on.
class Plan {
public:
    Plan(Plan&&) noexcept = default;
    Plan& operator=(Plan&&) noexcept = default;
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    ~Plan() = default;

    /// Copies an input's values, which last until they are set again. If its shape has exactly one symbol, their number
    /// sets that. Each run works out the symbols that have never been set from the inputs' sizes, as far as those tell.
    void set(const Value& input, HostData values);
    /// Gives a symbol its value, which lasts until it is set again.
    void set(const Size& symbol, std::int64_t value);
    /// Reads an input from a tensor, or writes an output to one, with no copy. The tensor must be large enough for each
    /// run. An input's symbols get their values as by `set`, and from the tensor's shape if that fits.
    void bind(const Value& input_or_output, const Tensor& tensor);

    /// After `CompileOptions::on_demand`, builds the kernels of these runs now, so that they compile nothing. It may
    /// throw what `compile` would. It does nothing for runs that are prepared, as all those of any other plan are.
    void prepare(const RunSizes& runs = {});

    /// Runs the plan and waits for it.
    void run();
    /// Starts a run. The plan cannot be used until it has ended.
    [[nodiscard]] Run start();

    /// Runs it `count` times: `prepare` sets each run's inputs, and `collect` may read its outputs. On several devices
    /// runs overlap, so some are prepared early, and may have written to state when an earlier one fails.
    void run_series(std::int64_t count, const std::function<void(std::int64_t run)>& prepare,
                    const std::function<void(std::int64_t run)>& collect = {});

    /// An output's shape in the last run.
    Extents shape(const Value& output) const;
    /// Copies an output of the last run. `values` must have exactly its size.
    void read_into(const Value& output, HostSpace values) const;
    /// The same, into a new vector.
    template <Element T>
    std::vector<T> read(const Value& output) const {
        std::int64_t count = 1;
        for (const std::int64_t size : shape(output)) count *= size;
        std::vector<T> values(std::same_as<T, std::byte> ? bytes_of(output.type(), count) : count);
        read_into(output, values);
        return values;
    }
    /// The values of an output of floats, with no copy if they came to the host with the run, as small f32 outputs do.
    /// They last until the plan runs again or ends.
    std::span<const float> view(const Value& output);

    /// A line for each step: its ops, its variant and why better ones declined, its weights' layout and its memory.
    std::string explain() const;
    /// What it takes on all its devices together.
    MemoryUse memory() const;

    /// Times every step of the following runs, which slows them, and launches the links of a persistent kernel
    /// one by one.
    void start_profiling();
    /// The times of the runs since `start_profiling`.
    Profile stop_profiling();

private:
    friend class detail::PlanState;
    explicit Plan(std::shared_ptr<detail::PlanState> state) : state_(std::move(state)) {}
    detail::PlanState& state() const;
    std::shared_ptr<detail::PlanState> state_;
};

/// Plans what `outputs` and the graph's writes to state need, builds the kernels, and places the weights. A
/// plan that cannot fit throws an OutOfMemoryError before anything is uploaded.
Plan compile(const Graph& graph, const std::vector<Value>& outputs, const Device& device,
             const CompileOptions& options = {});

/// The same, cut into stages that run on these devices, in this order. They may be of different platforms. A state
/// that has not been used yet moves to the device of its stage; any other stays, and its ops go there.
Plan compile(const Graph& graph, const std::vector<Value>& outputs, const std::vector<Device>& devices,
             const CompileOptions& options = {});

/// What `Plan::explain` would say on a device that need not be present. It compiles nothing, and reads no large weight.
std::string explain(const Graph& graph, const std::vector<Value>& outputs, const Capabilities& device,
                    const CompileOptions& options = {});

/// What that plan would take, without compiling or allocating anything.
MemoryUse estimate_memory(const Graph& graph, const std::vector<Value>& outputs, const Capabilities& device,
                          const CompileOptions& options = {});

}  // namespace quern
