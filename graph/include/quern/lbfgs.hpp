// L-BFGS, for smooth losses that see all their data at once.
#pragma once

#include "quern/checkpoint.hpp"
#include "quern/plan.hpp"

namespace quern {

/// Options of `Lbfgs`.
struct LbfgsOptions {
    /// The number of past steps that shape the next. Each keeps two copies of the parameters.
    std::int64_t history = 10;
    /// For the plan that computes the loss.
    CompileOptions compile{};
};

/// When one call of `Lbfgs::minimize` stops.
struct LbfgsLimits {
    /// The most steps to take.
    std::int64_t iterations = 100;
    /// It has converged once no value of the gradient is larger than this.
    double gradient_tolerance = 1e-5;
};

/// Why `Lbfgs::minimize` returned.
enum class LbfgsStop : std::uint8_t {
    /// The gradient is within the tolerance.
    converged,
    /// No step along the gradient itself lowers the loss, usually because f32 can resolve no more.
    stalled,
    /// Another call goes on from here.
    out_of_iterations
};
/// As "out of iterations".
std::string_view name_of(LbfgsStop stop);

/// What one call of `Lbfgs::minimize` achieved.
struct LbfgsResult {
    /// Why it ended.
    LbfgsStop stop = LbfgsStop::converged;
    /// These two are of the parameters as they were left.
    double loss = 0, largest_gradient = 0;
    /// The steps taken, and the times that the loss was computed, in this call.
    std::int64_t iterations = 0, evaluations = 0;
};

/// All vectors stay on the parameters' device. The host sees only the few numbers that steer the line search, whose
/// steps meet the strong Wolfe conditions.
class Lbfgs {
public:
    /// Compiles `loss`, a single f32 value that reads the parameters through `Graph::state`, with its gradient. They
    /// are f32 tensors of one device.
    Lbfgs(Graph& graph, const Value& loss, const NamedTensors& parameters, const LbfgsOptions& options = {},
          Location where = Location::current());
    Lbfgs(Lbfgs&& other) noexcept;
    Lbfgs& operator=(Lbfgs&& other) noexcept;
    Lbfgs(const Lbfgs&) = delete;
    Lbfgs& operator=(const Lbfgs&) = delete;
    ~Lbfgs();

    /// The plan that computes the loss, for setting and binding the graph's inputs.
    Plan& plan();

    /// Goes on from the parameters as they are, with the history of earlier calls. Throws a NumericError if the loss or
    /// its gradient is not finite there. A step that leads to such a place is shortened.
    LbfgsResult minimize(const LbfgsLimits& limits = {});

    /// The parameters, and its history under "optimizer.": all that a checkpoint needs.
    const NamedTensors& state() const;

private:
    class Search;
    Search& search() const;
    std::unique_ptr<Search> search_;
};

}  // namespace quern
