#include "ops/src/families/generic/recurrent/operands.hpp"

#include <algorithm>

namespace quern::detail {

void pass_by_token(Launch& launch, const std::string& name, const Operand& x) {
    pass_tensor(launch, name, x);
    launch.pass(name + "_sequence", x.strides[0])
        .pass(name + "_token", x.strides[1])
        .pass(name + "_head", x.strides[2]);
}

void pass_table_rows(Launch& launch, Workspace& workspace, const Operand& table, const Operand& from,
                     const Operand& to) {
    pass_tensor(launch, "from", from);
    pass_tensor(launch, "to", to);
    workspace.guard(launch.pass("table_rows", table.shape[0]),
                    "the index {} is outside the rows of " + table.to_string());
}

std::vector<Launch> launches_on_table(Launch step, const Call& call, Workspace& workspace, const Operand& from,
                                      const Operand& to) {
    constexpr std::int64_t table_rows_bytes = 24;
    const Operand& table = call.inputs[0];
    const Size sequences = from.count(), row_values = count_of(std::span(table.shape).subspan(1));
    pass_table_rows(step, workspace, table, from, to);
    if (sequences == 1) return {step};

    Launch before{"generic/recurrent/sort_out_rows.cl", "sort_out_rows", sequences, group_size_for(call.device, 256)};
    pass_tensor(before.pass("sequences", sequences).pass("row_values", row_values), "state", table);
    pass_table_rows(before, workspace, table, from, to);
    const Address sorted = workspace.scratch(table_rows_bytes * sequences.max());
    const Address aside = workspace.scratch(bytes_of(table.type, (sequences * row_values).max()));
    for (Launch* launch : {&before, &step}) launch->pass("sorted_rows", sorted).pass("aside", aside);
    return {before, step.define("SORTED_OUT", 1)};
}

DeltaNet::DeltaNet(const Call& call)
    : DeltaStepAttributes(call.attributes.as<DeltaStepAttributes>()),
      call(call),
      in(named_inputs<DeltaNetInputs>(*this, call.inputs)),
      tokens(in.v->shape[1]),
      key_width(in.k->shape[3].value()),
      value_width(in.v->shape[3].value()) {
    std::vector rows{*in.state, *in.v};
    if (gated) rows.insert(rows.end(), {*in.gain, *in.z});
    // A GPU holds a part of the state in registers, and wider vectors would only leave it fewer items.
    lanes = std::min<std::int64_t>(row_lanes(call.device, rows), call.device.kind == DeviceKind::cpu ? 16 : 4);
}

Launch DeltaNet::with_operands(Launch launch) const {
    for (const auto& [name, x] : {std::pair{"v", in.v}, {"k", in.k}, {"q", in.q}, {"gate", in.gate}, {"beta", in.beta}})
        pass_by_token(launch, name, *x);
    pass_tensor(launch, "state", *in.state);
    pass_tensor(launch, "y", call.outputs[in_table ? 1 : 0]);
    launch.pass("new_state", call.outputs[in_table ? 0 : 1].address);
    launch.pass("tokens", tokens).pass("heads", in.v->shape[2]).pass("key_heads", in.k->shape[2]);
    launch.define("KEY_WIDTH", key_width).define("VALUE_WIDTH", value_width).define("LANES", lanes);
    return launch.define("NORMED", normed)
        .define("IN_TURNS", in_turns)
        .pass_float("eps", eps)
        .pass_float("scale", scale);
}

}  // namespace quern::detail
