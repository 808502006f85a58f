#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// A norm with the gain and bias that fusion has given it. They are vectors.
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

    bool is_plain() const { return !gain && !bias && !added; }
};

template <class T>
struct NormInputs {
    const T *x{}, *gain{}, *bias{}, *addend{};
    void each(const NormAttributes& form, auto visit) {
        visit(x, true), visit(gain, form.gain), visit(bias, form.bias), visit(addend, form.added);
    }
};

/// The norm as plain ops. `op` is the plain norm's name.
Value decomposed_norm(std::string_view op, const NormAttributes& form, const NormInputs<Value>& in);

}  // namespace quern::detail
