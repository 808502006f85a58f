// SGD and AdamW as part of a graph. They follow PyTorch's, and docs/training.md shows a whole loop.
#pragma once

#include <limits>
#include <variant>

#include "quern/checkpoint.hpp"
#include "quern/graph.hpp"

namespace quern {

/// Stochastic gradient descent.
struct Sgd {
    /// The share of the last step's velocity that the next keeps.
    double momentum = 0;
    /// Whether a step looks ahead along the velocity.
    bool nesterov = false;
    /// This multiple of each parameter is added to its gradient.
    double weight_decay = 0;
};

/// Adam with decoupled weight decay.
struct AdamW {
    /// How slowly the means of the gradient and of its square change, and what is added to the latter's root.
    double beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
    /// Each step shrinks the parameters by this share, times the learning rate.
    double weight_decay = 0.01;
};

/// Options of `Optimizer`, for either rule.
struct OptimizerOptions {
    /// A longer gradient is scaled down to this L2 norm, which is taken over all parameters together.
    double max_gradient_norm = std::numeric_limits<double>::infinity();
    /// A step takes the mean gradient of this many runs, and the last of them changes the parameters.
    std::int64_t batches_per_step = 1;
};

/// Changes parameters on their device, where it also keeps its own state, which copies share. If a run's loss, gradient
/// or rate is not finite, it throws a NumericError, and leaves the parameters and that state as they were.
class Optimizer {
public:
    /// How a gradient changes its parameter.
    using Rule = std::variant<Sgd, AdamW>;

    /// The parameters are f32 tensors of one device. Throws an ArgumentError if they or the settings do not suit.
    Optimizer(NamedTensors parameters, Rule rule, const OptimizerOptions& options = {});

    /// Makes each run of the graph a step down `loss`, which reads the parameters through `Graph::state`. Both it and
    /// the learning rate are single f32 values. Returns the gradient's norm before clipping.
    Value minimize(Graph& graph, const Value& loss, const Value& learning_rate,
                   Location where = Location::current()) const;

    /// The runs that have counted so far, including those before a checkpoint that was loaded.
    std::int64_t batches() const;
    /// The parameters, and its own tensors under "optimizer.": all that a checkpoint needs.
    const NamedTensors& state() const { return state_; }

private:
    NamedTensors parameters_, state_;
    Rule rule_;
    OptimizerOptions options_;
};

}  // namespace quern
