// `conv_delta_step` is an `ssm_conv_step` and the `delta_net_step` whose q, k and v are its channels. Both read the
// same row of their tables, and write the same. Its outputs are the two tables and the delta net's result.
#pragma once

#include "ops/src/defs/recurrent/delta_net.hpp"
#include "ops/src/defs/recurrent/ssm_conv.hpp"

namespace quern::detail {

struct ConvDeltaAttributes : DeltaStepAttributes {
    SsmConvAttributes conv{};
    int key_heads = 1;
    /// The first channels of the three, which between them have each channel once.
    int q_first = 0, k_first = 0, v_first = 0;
    void fields(auto visit) {
        DeltaStepAttributes::fields(visit), conv.fields(visit);
        visit("key_heads", key_heads), visit("q_first", q_first), visit("k_first", k_first), visit("v_first", v_first);
    }
};

template <class T>
struct ConvDeltaInputs {
    /// `past` is the convolution's table, and `state` the delta net's.
    const T *past{}, *state{}, *x{}, *w{}, *gate{}, *beta{}, *from{}, *to{}, *gain{}, *z{};
    void each(const ConvDeltaAttributes& form, auto visit) {
        for (const T** always : {&past, &state, &x, &w, &gate, &beta, &from, &to}) visit(*always, true);
        visit(gain, form.gated), visit(z, form.gated);
    }
};

OpDefinition define_conv_delta_step();

}  // namespace quern::detail
