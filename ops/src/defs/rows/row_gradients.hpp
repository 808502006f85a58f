// The ops that compute the gradients of norms and of softmax, each in one launch.
#pragma once

#include "ops/src/defs/rows/norms.hpp"

namespace quern::detail {

/// The gradient of x, from that of its norm.
Value norm_gradient(const Value& x, const Value& g, const NormAttributes& norm, bool unit_length);
/// The gradient of a softmax's scores, times `scale`, from the probabilities and their gradient.
Value softmax_gradient(const Value& probabilities, const Value& g, float scale);

struct NormGradientAttributes : NormAttributes {
    /// L2 norm.
    bool unit_length = false;
    void fields(auto visit) { NormAttributes::fields(visit), visit("unit_length", unit_length); }
};

struct SoftmaxGradientAttributes {
    float scale = 1;
    void fields(auto visit) { visit("scale", scale); }
};

}  // namespace quern::detail
