#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern::detail {

/// The inputs are x, and then any of the mask, the slopes and the sinks.
struct SoftmaxAttributes {
    float scale = 1;
    bool masked = false, has_slopes = false, has_sinks = false;
    void fields(auto visit) {
        visit("scale", scale), visit("masked", masked), visit("has_slopes", has_slopes), visit("has_sinks", has_sinks);
    }
};

/// In place. A row that is all -inf becomes zeros.
void reference_softmax(std::span<double> row);

/// ALiBi's slope for each head.
std::vector<float> alibi_slopes(std::uint64_t heads, double max_bias);

}  // namespace quern::detail
