#pragma once

#include <cstdint>

namespace quern::detail {

/// `weighted_sum` is what fusion makes of `sum(x * weights, {.axis = -2})`, as in a mixture of experts.
struct WeightedSumAttributes {
    /// The kernel keeps the weights in registers.
    static constexpr std::int64_t most_terms = 32;

    /// Whether the weights of each sum go through a softmax first.
    bool softmaxed = false;
    /// Whether there is an addend, of the result's shape.
    bool added = false;
    void fields(auto visit) { visit("softmaxed", softmaxed), visit("added", added); }
};

/// x[..., terms, columns], and a weight for each of its rows. All are dense f32.
template <class T>
struct WeightedSumInputs {
    const T *x{}, *weights{}, *addend{};
    void each(const WeightedSumAttributes& form, auto visit) {
        visit(x, true), visit(weights, true), visit(addend, form.added);
    }
};

}  // namespace quern::detail
