// What the launches of recurrences share.
#pragma once

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/recurrent/delta_net.hpp"

namespace quern::detail {

/// For x[sequences, tokens, heads, ...]: its address and those three strides.
void pass_by_token(Launch& launch, const std::string& name, const Operand& x);
/// For kernels/generic/recurrent/table.cl: the two indices of a step whose states are the rows of a table.
void pass_table_rows(Launch& launch, Workspace& workspace, const Operand& table, const Operand& from,
                     const Operand& to);
/// The launches of such a `step` on the call's first input. Several sequences need sort_out_rows.cl before it.
std::vector<Launch> launches_on_table(Launch step, const Call& call, Workspace& workspace, const Operand& from,
                                      const Operand& to);

/// A call of `gated_delta_net` or `delta_net_step`.
struct DeltaNet : DeltaStepAttributes {
    explicit DeltaNet(const Call& call);

    /// A launch of a kernel that includes kernels/generic/recurrent/delta.cl.
    Launch with_operands(Launch launch) const;
    /// The matrices of the state.
    Size matrices() const { return in.v->shape[0] * in.v->shape[2]; }

    const Call& call;
    DeltaNetInputs<Operand> in;
    Size tokens;
    std::int64_t key_width, value_width;
    /// Of the vectors that make up a row of v and of the state.
    std::int64_t lanes;
};

}  // namespace quern::detail
