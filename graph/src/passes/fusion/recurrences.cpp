// For one token, a recurrence reads its state from a table and writes it there itself, so the state moves only once.
#include <algorithm>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/recurrent/conv_delta_step.hpp"
#include "ops/src/defs/recurrent/delta_net.hpp"
#include "ops/src/defs/recurrent/ssm_conv.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

/// Whether the recurrence "next" takes one token of each sequence, and could make the root's write in its own place.
bool can_write_its_state(const Match& match) {
    const Rewriter& graph = match.graph();
    const Node& recurrence = match.node("next");
    const int table = match.index("table"), next = match.index("next");
    const Node* maker = graph.producer(match.index("to"));
    // Another reader of the table, or an index that comes later, might need the recurrence's result.
    return next == recurrence.outputs[1] && graph.has_one_user(next) && graph.graph().values[table].state &&
           is_float(graph.type(table).type) && graph.type(table).shape[0].min() > 0 && graph.user_count(table) == 2 &&
           (maker == nullptr || graph.order_of(*maker) < graph.order_of(recurrence)) && match["from"].rank() == 1 &&
           match["to"].shape() == match["from"].shape() && match["x"].size(1) == 1 &&
           !graph.reads_written_state(recurrence);
}

Replacement conv_with_activation(Match& match) {
    const Node &root = match.root(), &conv = match.node("y");
    const int y = match.index("y");
    if (!root.op->traits->expression || root.inputs.size() != 1 || y != conv.outputs[0] ||
        !match.graph().has_one_user(y) || match.graph().type(y) != match.result() || match.result().type != f32 ||
        !conv.attributes.as<SsmConvAttributes>().is_plain())
        return {};
    return Node{conv.op,     Attributes::from(SsmConvAttributes{root.op->traits->expression(root.attributes)}),
                conv.inputs, {root.outputs[0], conv.outputs[1]},
                conv.where,  conv.label + "+" + root.label};
}

Node step_of(const Match& match, std::string_view op) {
    const Node& recurrence = match.node("next");
    return {.op = match.graph().op(op),
            .attributes = recurrence.attributes,
            .outputs = {match.root().outputs[0], recurrence.outputs[0]},
            .where = recurrence.where,
            .label = "get_rows+" + recurrence.label + "+set_rows"};
}

Replacement conv_step(Match& match) {
    if (!can_write_its_state(match)) return {};
    Node step = step_of(match, "ssm_conv_step");
    for (const char* name : {"table", "x", "w", "from", "to"}) step.inputs.push_back(match.index(name));
    return step;
}

using NamedDeltaNet = Named<DeltaStepAttributes, DeltaNetInputs>;

Replacement delta_step(Match& match, const FusionTarget& target) {
    if (!can_write_its_state(match)) return {};
    NamedDeltaNet fused(match.node("next"));
    fused.form.in_table = true;
    fused.in.state = &match.index("table"), fused.in.from = &match.index("from"), fused.in.to = &match.index("to");
    Node step = fused.in_place_of(step_of(match, "delta_net_step"));
    return target.can_run(step) ? Replacement(std::move(step)) : Replacement{};
}

Replacement delta_step_with_gate(Match& match) {
    const Node &step = match.node("y"), &norm = match.node("norm");
    const auto norm_form = norm.attributes.as<NormAttributes>();
    const Value y = match["y"];
    NamedDeltaNet fused(step);
    if (fused.form.gated || y.index() != step.outputs[1] || y.type() != f32 || !norm_form.gain ||
        !norm_form.activation.empty() || match["norm"].size(-1) != y.size(-1) || match["norm"].type() != f32 ||
        match["z"].tensor_type() != match.result() || match.result() != TensorType{f32, match["normed"].shape()} ||
        match.graph().is_state(match.index("z")) || match.graph().user_count(step.outputs[0]) != 0 ||
        !match.graph().has_one_user(y.index()) || match.index("z") == match.index("normed"))
        return {};
    fused.form.gated = true, fused.form.output_eps = norm_form.eps;
    fused.in.gain = &match.index("gain"), fused.in.z = &match.index("z");
    return fused.in_place_of({.op = step.op,
                              .outputs = {step.outputs[0], match.root().outputs[0]},
                              .where = step.where,
                              .label = step.label + "+" + norm.label + "+" + match.root().label});
}

/// The first channels of "q", "k" and "v", if those are slices that have each channel of "mixed" once.
std::optional<std::array<int, 3>> first_channels(const Match& match) {
    std::array<int, 3> firsts{};
    std::vector<std::pair<std::int64_t, std::int64_t>> runs;
    for (const char* name : {"q", "k", "v"}) {
        const auto part = match.node(name).attributes.as<SliceAttributes>();
        if (part.axis != 2 || !part.begin.is_constant() || !part.end.is_constant()) return {};
        firsts.at(runs.size()) = static_cast<int>(part.begin.value());
        runs.emplace_back(part.begin.value(), part.end.value());
    }
    std::ranges::sort(runs);
    const bool is_whole = runs[0].first == 0 && runs[0].second == runs[1].first && runs[1].second == runs[2].first &&
                          match["mixed"].size(2) == runs[2].second;
    return is_whole ? std::optional(firsts) : std::nullopt;
}

Replacement conv_delta_step(Match& match, const FusionTarget& target) {
    const Rewriter& graph = match.graph();
    const Node &step = match.root(), &conv = match.node("mixed");
    const NamedDeltaNet net(step);
    const int mixed = match.index("mixed");
    const Size& key_heads = graph.type(*net.in.k).shape[2];
    const auto firsts = first_channels(match);
    if (match["from"].size(0) != 1 || !firsts || mixed != conv.outputs[1] || graph.type(mixed).type != f32 ||
        graph.user_count(mixed) != 3 || graph.is_output(mixed) || graph.user_count(conv.outputs[0]) != 0 ||
        !key_heads.is_constant() || match.index("from") != *net.in.from || match.index("to") != *net.in.to ||
        match["past"].size(0) != match["state"].size(0) || graph.is_state(match.index("x")))
        return {};
    Named<ConvDeltaAttributes, ConvDeltaInputs> fused;
    const auto [q_first, k_first, v_first] = *firsts;
    fused.form = {
        net.form, conv.attributes.as<SsmConvAttributes>(), static_cast<int>(key_heads.value()), q_first, k_first,
        v_first};
    fused.in = {&match.index("past"), net.in.state, &match.index("x"), &match.index("w"), net.in.gate,
                net.in.beta,          net.in.from,  net.in.to,         net.in.gain,       net.in.z};
    Node node = fused.in_place_of({.op = graph.op("conv_delta_step"),
                                   .outputs = {conv.outputs[0], step.outputs[0], step.outputs[1]},
                                   .where = step.where,
                                   .label = conv.label + "+" + step.label});
    return target.can_run(node) ? Replacement(std::move(node)) : Replacement{};
}

}  // namespace

void fuse_recurrent_steps(Rewriter& graph, const FusionTarget& target) {
    rewrite(graph, {{"activation of a convolution", "_(y:&ssm_conv(...), ...)", conv_with_activation}});
    rewrite(
        graph,
        {{"step of a convolution", "set_rows(table, to, next:&ssm_conv(x, w, get_rows(table, from)), ...)", conv_step},
         {"step of a delta net", "set_rows(table, to, next:&gated_delta_net(get_rows(table, from), x, ...), ...)",
          [&](Match& match) { return delta_step(match, target); }},
         {"gated norm of a delta net",
          "swiglu(z, normed:reshape*(norm:rms_norm(reshape*(y:delta_net_step(...)), gain)))", delta_step_with_gate}});
    rewrite(graph, {{"convolution before a delta net",
                     "delta_net_step(state, reshape(v:slice(mixed:&ssm_conv_step(past, x, w, from, to))), "
                     "reshape(k:slice(mixed)), reshape(q:slice(mixed)), ...)",
                     [&](Match& match) { return conv_delta_step(match, target); }}});
}

}  // namespace quern::detail
