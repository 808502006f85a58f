// The gated delta rule, and the step that fusion makes of it for one token.
#pragma once

#include "ops/src/core/inputs.hpp"

namespace quern::detail {

struct DeltaNetAttributes {
    float scale = 1;
    /// Whether the heads of q and k are brought to unit length, with `eps`.
    bool normed = false;
    float eps = 0;
    bool in_turns = false;
    void fields(auto visit) {
        visit("scale", scale), visit("normed", normed), visit("eps", eps), visit("in_turns", in_turns);
    }
};

/// A plain call reads as one of these too, with nothing set.
struct DeltaStepAttributes : DeltaNetAttributes {
    /// Whether the state is a table, in which each sequence reads its row `from` and writes its row `to`.
    bool in_table = false;
    /// Whether each head of the result goes through an RMS norm with a gain, and is multiplied by silu(z).
    bool gated = false;
    float output_eps = 0;
    void fields(auto visit) {
        DeltaNetAttributes::fields(visit);
        visit("in_table", in_table), visit("gated", gated), visit("output_eps", output_eps);
    }
};

template <class T>
struct DeltaNetInputs {
    const T *state{}, *v{}, *k{}, *q{}, *gate{}, *beta{}, *from{}, *to{}, *gain{}, *z{};
    void each(const DeltaStepAttributes& form, auto visit) {
        for (const T** input : {&state, &v, &k, &q, &gate, &beta}) visit(*input, true);
        visit(from, form.in_table), visit(to, form.in_table), visit(gain, form.gated), visit(z, form.gated);
    }
};

}  // namespace quern::detail
