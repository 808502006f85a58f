// The ops from which `Optimizer` builds a step.
#pragma once

#include <array>
#include <limits>

#include "quern/op_registry.hpp"

namespace quern::detail {

/// The attributes of `admit_batch`, which every update waits for. Its inputs are the i64 count of batches, the loss,
/// the learning rate, and then the gradients, summed over this step's batches so far. Unless all are finite, it stops
/// the run. Its outputs are the next count, the `StepFactor`s, and the norm of the mean gradient.
struct Admission {
    static constexpr std::size_t first_gradient = 3;
    /// In the order in which they are checked.
    static constexpr std::array checked{"loss", "gradient", "learning rate"};
    /// The message for one of those that is not finite.
    static std::string refusal(std::string_view number, std::string_view batch);

    std::int64_t batches_per_step = 1;
    double max_norm = std::numeric_limits<double>::infinity();
    void fields(auto visit) { visit("batches_per_step", batches_per_step), visit("max_norm", max_norm); }
};

/// Places in an f32[4].
struct StepFactor {
    /// Turns the summed gradient into the clipped mean.
    static constexpr int gradient_scale = 0;
    static constexpr int rate = 1;
    /// Counts from 1, and is 0 for a batch that does not end a step.
    static constexpr int step = 2;
    static constexpr int count = 4;
};

/// The attributes of the updates. Their inputs are a parameter and its moments, which they change in place, then its
/// gradient and the `StepFactor`s.
struct UpdateRule {
    double weight_decay = 0, momentum = 0;
    bool nesterov = false;
    double beta1 = 0, beta2 = 0, eps = 0;
    void fields(auto visit) {
        visit("weight_decay", weight_decay), visit("momentum", momentum), visit("nesterov", nesterov);
        visit("beta1", beta1), visit("beta2", beta2), visit("eps", eps);
    }
};

/// By the number of moments that each keeps.
constexpr const char* update_ops[] = {"sgd_update", "momentum_update", "adamw_update"};

}  // namespace quern::detail
