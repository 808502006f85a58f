#pragma once

#include <cstdint>

namespace quern::detail {

/// `weighted_sum` is what fusion makes of `sum(x * weights, {.axis = -2})`, as in a mixture of experts. Its inputs are
/// x[..., terms, columns], a weight for each of x's rows, and the addend. All are dense f32.
struct WeightedSumAttributes {
    /// The kernel keeps the weights in registers.
    static constexpr std::int64_t most_terms = 32;

    /// Whether the weights of each sum go through a softmax first.
    bool softmaxed = false;
    /// Whether there is an addend, of the result's shape.
    bool added = false;
    void fields(auto visit) { visit("softmaxed", softmaxed), visit("added", added); }
};

}  // namespace quern::detail
