#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// A norm with the gain and bias that fusion has given it. They are vectors, and follow x among the inputs.
struct NormAttributes {
    /// Layer norm, not RMS norm.
    bool centered = false;
    float eps = 0;
    bool gain = false;
    bool bias = false;
    /// Whether one more input, of x's shape, is added to the result. A norm inside another op has none.
    bool added = false;
    void fields(auto visit) {
        visit("centered", centered), visit("eps", eps), visit("gain", gain), visit("bias", bias), visit("added", added);
    }

    /// Without the addend.
    std::size_t input_count() const { return 1 + (gain ? 1 : 0) + (bias ? 1 : 0); }
};

/// Passes the gain, the bias and eps, for kernels/lib/rows/affine.cl. `inputs` starts with x.
void pass_norm(Launch& launch, const NormAttributes& norm, std::span<const Operand> inputs);
Launch norm_launch(const Call& call, const NormAttributes& norm);
std::vector<double> reference_norm(const NormAttributes& norm, std::span<const HostArray> inputs);

}  // namespace quern::detail
