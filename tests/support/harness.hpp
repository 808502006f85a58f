// Checks every variant that can run a graph against the host references:
//
//     Case c;
//     const Size tokens = c.symbol("tokens", {1, 5, 20});
//     c.check({mul_mat(c.input(f32, {tokens, 576}), c.weight(q4_0, {513, 576}))});
#pragma once

#include <random>
#include <set>

#include "graph/src/ir/interpreter.hpp"
#include "graph/src/plan/planner.hpp"
#include "tests/support/device.hpp"

namespace quern::test {

/// Makes a tensor's values, one at a time.
struct Spot {
    std::int64_t index;
    std::span<const detail::Binding> bindings;
    std::mt19937& random;
};
using Fill = std::function<double(const Spot&)>;

Fill uniform(double low, double high);
/// Whole numbers in [0, end).
Fill below(std::int64_t end);
/// first, first + step, and so on.
Fill counting(const Size& first = 0, std::int64_t step = 1);
/// The list, over and over.
Fill repeating(std::vector<double> values);
/// `fill`, but for one value.
Fill except(Fill fill, std::int64_t index, double value);

/// The ways to plan a case. All are tried on a GPU; a CPU spends seconds on each program, so cases choose for it.
struct Forms {
    /// As the device would have it.
    bool own = true;
    /// Whether that includes generic variants that the device's family would pass over.
    bool own_generic = false;
    /// Generic kernels as a large GPU gets them.
    bool gpu = false;
    /// Generic kernels as a GPU with 64 items in a group and 16 KiB of local memory gets them.
    bool small_gpu = false;
    /// Whether to try Precision::exact as well as Precision::fast.
    bool exact = true;
    /// If set, the only form: this device's own family, run on the device that is present. See `stand_in_for`.
    const Capabilities* described = nullptr;
    /// Whether to try the variants that the planner would pass over.
    bool rivals = true;
};
inline constexpr Forms and_gpu{.gpu = true}, and_small_gpu{.small_gpu = true};

/// Whether the driver is fit for the `gpu` and `small_gpu` forms. If not, their plans that use local memory are left
/// out.
bool runs_gpu_forms();

/// A plan on `device()` with these settings alone: no stored tuning, and no first-use checks.
Plan compile_with(const Graph& graph, const std::vector<Value>& outputs, const detail::PlannerSettings& settings);
/// Settings that leave every task to its reference.
detail::PlannerSettings host_only(const Graph& graph, bool fuse);

/// What ran in a check, and was compared with the references.
struct Coverage {
    /// As "mul_mat generic/gemm".
    std::set<std::string> variants;
    /// The ops that each task stood for, as "rms_norm+mul_mat".
    std::set<std::string> labels;
};

/// A graph with seeded data.
class Case {
public:
    explicit Case(unsigned seed = 1) : random_(seed) {}

    /// A size with these values in successive runs of one plan. All symbols must have the same number of them.
    Size symbol(const std::string& name, const std::vector<std::int64_t>& values);
    /// Filled afresh for each run.
    Value input(Type type, const Shape& shape, const Fill& fill = uniform(-2, 2));
    /// By default, scaled so that a product with it keeps the size of x.
    Value weight(Type type, const Extents& shape, const Fill& fill = {});
    Value state(Type type, const Extents& shape, const Fill& fill = uniform(-2, 2));

    /// Plans the graph with each variant of each of its ops preferred in turn, and compares the outputs and the state
    /// after each run with the references. A warning, or an op left to the host, fails the test. No output may be
    /// an input or a weight itself.
    Coverage check(const std::vector<Value>& outputs, const Forms& forms = {});
    /// The same with every task left to its reference, which tests passes and memory plans without compiling anything.
    Coverage check_on_host(const std::vector<Value>& outputs);
    /// What the references make of a value in the first run.
    std::vector<double> reference(const Value& value) { return run_references({value})[0].outputs[0].values; }

    Graph graph;
    /// Whether plans may fuse ops.
    bool fuse = true;
    /// In relative L2, for plans that round activations. The default is for one product.
    double rounded_tolerance = 1e-2;

private:
    struct Input {
        Value value;
        Fill fill;
    };
    struct State {
        Value value;
        Tensor tensor;
        HostArray initial;
    };
    /// One run's data and right results.
    struct Expected {
        std::vector<detail::Binding> bindings;
        std::map<int, HostArray> inputs;
        /// Encoding a block again need not give the same values.
        std::map<int, std::vector<std::byte>> input_bytes;

        std::vector<HostArray> outputs, states;
    };

    HostArray make(Type type, const Extents& shape, const Fill& fill, std::span<const detail::Binding> bindings = {});
    void reset_states();
    std::vector<Expected> run_references(const std::vector<Value>& outputs);
    void compare(Plan& plan, const std::vector<Value>& outputs, const std::vector<Expected>& runs, double tolerance);

    std::mt19937 random_;
    std::vector<std::pair<Size, std::vector<std::int64_t>>> symbols_;
    std::vector<Input> inputs_;
    std::vector<State> states_;
};

}  // namespace quern::test
