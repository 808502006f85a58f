#include "ops/src/defs/attention/attention.hpp"
#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/attention/rope.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

using NamedStep = Named<AttentionStepAttributes, AttentionStepInputs>;

/// The inputs of a `set_rows`.
struct RowWrite {
    explicit RowWrite(const Node& node) : table(node.inputs[0]), indices(node.inputs[1]), rows(node.inputs[2]) {}
    const int &table, &indices, &rows;
};

/// The write to a cache, if `value` is the cache's first rows after it and nothing else reads that version.
const Node* cache_write_behind(const Rewriter& graph, int value) {
    const Node* view = graph.producer(value);
    if (!is_op(view, "slice") || !graph.has_one_user(value)) return nullptr;
    const auto slice = view->attributes.as<SliceAttributes>();
    const Node* write = graph.producer(view->inputs[0]);
    if (slice.axis != 0 || slice.begin != 0 || !is_op(write, "set_rows") || !graph.has_one_user(view->inputs[0]))
        return nullptr;
    const auto [table, indices, rows] = RowWrite(*write);
    const bool is_whole_state = graph.graph().values[table].state.has_value();
    return is_whole_state && graph.type(indices).shape == Shape{1} && !graph.is_state(rows) ? write : nullptr;
}

const Node* rope_behind(const Rewriter& graph, int value) {
    const Node* rope = graph.absorbable(value);
    return is_op(rope, "rope") && graph.type(value).type == f32 ? rope : nullptr;
}

/// The step with the norms of q and k inside it, if both have the same RMS norm with a gain.
std::optional<Node> with_head_norms(const Rewriter& graph, const Node& node) {
    NamedStep fused(node);
    auto& [step, in] = fused;
    const Node *q = graph.absorbable(*in.q), *k = graph.absorbable(*in.k);
    if (!step.turned || !is_op(q, "rms_norm") || !is_op(k, "rms_norm") || q == k || q->attributes != k->attributes)
        return {};
    const Named<NormAttributes, NormInputs> of_q(*q), of_k(*k);
    if (!of_q.form.gain || of_q.form.bias) return {};
    step.normed = true, step.eps = of_q.form.eps;
    in.q = of_q.in.x, in.q_gain = of_q.in.gain;
    in.k = of_k.in.x, in.k_gain = of_k.in.gain;
    Node normed = fused.in_place_of(node);
    normed.label = q->label + "+" + k->label + "+" + node.label;
    return normed;
}

}  // namespace

void fuse_attention_steps(Rewriter& graph, const FusionTarget& target) {
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "attention")) return;
        const auto form = node.attributes.as<AttentionAttributes>();
        if (form.masked || form.has_lengths || is_quantized(graph.type(node.inputs[1]).type)) return;
        const int q = node.inputs[0];
        const Node *keys = cache_write_behind(graph, node.inputs[1]),
                   *values = cache_write_behind(graph, node.inputs[2]);
        if (keys == nullptr || values == nullptr || keys == values || graph.type(q).rank() != 3 ||
            graph.type(q).shape[0] != 1)
            return;
        const RowWrite k(*keys), v(*values);
        if (k.indices != v.indices || graph.type(k.table) != graph.type(v.table) || graph.is_state(q)) return;

        NamedStep named;
        auto& [step, in] = named;
        step = {static_cast<const Scoring&>(form), graph.type(node.inputs[1]).shape[0]};
        in = {.key_cache = &k.table, .value_cache = &v.table, .index = &k.indices, .q = &q, .k = &k.rows, .v = &v.rows};
        const auto head_vectors = std::span(node.inputs).last(form.head_vectors());
        if (form.has_slopes) in.slopes = &head_vectors.front();
        if (form.has_sinks) in.sinks = &head_vectors.back();
        const Node *q_rope = rope_behind(graph, q), *k_rope = rope_behind(graph, k.rows);
        if (q_rope != nullptr && k_rope != nullptr && q_rope->attributes == k_rope->attributes) {
            const auto of_q = named_inputs<RopeInputs>(RopeOp::turn, q_rope->inputs),
                       of_k = named_inputs<RopeInputs>(RopeOp::turn, k_rope->inputs);
            step.turned = *of_q.positions == *of_k.positions && *of_q.frequencies == *of_k.frequencies;
            if (step.turned) {
                step.rope = q_rope->attributes.as<RopeAttributes>();
                in.q = of_q.x, in.k = of_k.x, in.position = of_q.positions, in.frequencies = of_q.frequencies;
            }
        }
        const Node fused =
            named.in_place_of({.op = graph.op("attention_step"),
                               .outputs = {keys->outputs[0], values->outputs[0], node.outputs[0]},
                               .where = node.where,
                               .label = std::string(step.turned ? "rope+rope+" : "") + "set_rows+set_rows+attention"});
        if (const auto normed = with_head_norms(graph, fused); normed && target.can_run(*normed))
            graph.replace(*normed);
        else if (target.can_run(fused))
            graph.replace(fused);
    });
}

void fuse_rope_stores(Rewriter& graph) {
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "set_rows")) return;
        const RowWrite write(node);
        const Node* rope = rope_behind(graph, write.rows);
        const ValueData& table = graph.graph().values[write.table];
        if (!table.state || rope == nullptr || table.type.rank() != 3 || !is_float(table.type.type)) return;
        auto in = named_inputs<RopeInputs>(RopeOp::turn, rope->inputs);
        in.table = &write.table, in.indices = &write.indices;
        if (node.inputs.size() > 3) in.superseded = &node.inputs.back();
        graph.replace({graph.op("rope_store"), rope->attributes, listed_inputs(RopeOp::store, in), node.outputs,
                       node.where, "rope+set_rows"});
    });
}

}  // namespace quern::detail
