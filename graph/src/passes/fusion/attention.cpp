#include "ops/src/defs/attention/attention.hpp"
#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/attention/rope.hpp"
#include "ops/src/defs/copies/views.hpp"
#include "ops/src/defs/rows/norms.hpp"

namespace quern::detail {
namespace {

/// The write to a cache, if `value` is the cache's first rows after it and nothing else reads that version.
const Node* cache_write_behind(const Rewriter& graph, int value) {
    const Node* view = graph.producer(value);
    if (!is_op(view, "slice") || !graph.has_one_user(value)) return nullptr;
    const auto slice = view->attributes.as<SliceAttributes>();
    const Node* write = graph.producer(view->inputs[0]);
    if (slice.axis != 0 || slice.begin != 0 || !is_op(write, "set_rows") || !graph.has_one_user(view->inputs[0]))
        return nullptr;
    const bool is_whole_state = graph.graph().values[write->inputs[0]].state.has_value();
    return is_whole_state && graph.type(write->inputs[1]).shape == Shape{1} && !graph.is_state(write->inputs[2])
               ? write
               : nullptr;
}

const Node* rope_behind(const Rewriter& graph, int value) {
    const Node* rope = graph.absorbable(value);
    return is_op(rope, "rope") && graph.type(value).type == f32 ? rope : nullptr;
}

/// The step with the norms of q and k inside it, if both have the same RMS norm with a gain.
std::optional<Node> with_head_norms(const Rewriter& graph, Node fused) {
    using Step = AttentionStepAttributes;
    auto step = fused.attributes.as<Step>();
    const Node *q = graph.absorbable(fused.inputs[Step::q]), *k = graph.absorbable(fused.inputs[Step::k]);
    if (!step.turned || !is_op(q, "rms_norm") || !is_op(k, "rms_norm") || q == k || q->attributes != k->attributes)
        return {};
    const auto norm = q->attributes.as<NormAttributes>();
    if (!norm.gain || norm.bias) return {};
    step.normed = true, step.eps = norm.eps;
    fused.attributes = Attributes::from(step);
    fused.inputs[Step::q] = q->inputs[0], fused.inputs[Step::k] = k->inputs[0];
    fused.inputs.insert(fused.inputs.begin() + Step::q_gain, {q->inputs[1], k->inputs[1]});
    fused.label = q->label + "+" + k->label + "+" + fused.label;
    return fused;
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
        if (keys->inputs[1] != values->inputs[1] || graph.type(keys->inputs[0]) != graph.type(values->inputs[0]) ||
            graph.is_state(q))
            return;

        using Step = AttentionStepAttributes;
        Step step{static_cast<const Scoring&>(form), graph.type(node.inputs[1]).shape[0]};
        Node fused{
            .op = graph.op("attention_step"),
            .inputs = {keys->inputs[0], values->inputs[0], keys->inputs[1], q, keys->inputs[2], values->inputs[2]},
            .outputs = {keys->outputs[0], values->outputs[0], node.outputs[0]},
            .where = node.where,
            .label = "set_rows+set_rows+attention"};
        const Node *q_rope = rope_behind(graph, q), *k_rope = rope_behind(graph, keys->inputs[2]);
        step.turned = q_rope != nullptr && k_rope != nullptr && q_rope->attributes == k_rope->attributes &&
                      q_rope->inputs[1] == k_rope->inputs[1] && q_rope->inputs[2] == k_rope->inputs[2];
        if (step.turned) {
            step.rope = q_rope->attributes.as<RopeAttributes>();
            fused.inputs[Step::q] = q_rope->inputs[0];
            fused.inputs[Step::k] = k_rope->inputs[0];
            fused.inputs.insert(fused.inputs.end(), q_rope->inputs.begin() + 1, q_rope->inputs.end());
            fused.label = "rope+rope+" + fused.label;
        }
        fused.inputs.insert(fused.inputs.end(), node.inputs.end() - form.head_vectors(), node.inputs.end());
        fused.attributes = Attributes::from(step);
        if (const auto normed = with_head_norms(graph, fused); normed && target.can_run(*normed))
            graph.replace(*normed);
        else if (target.can_run(fused))
            graph.replace(fused);
    });
}

void fuse_rope_stores(Rewriter& graph) {
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "set_rows") || !graph.graph().values[node.inputs[0]].state) return;
        const Node* rope = rope_behind(graph, node.inputs[2]);
        const TensorType& table = graph.type(node.inputs[0]);
        if (rope == nullptr || table.rank() != 3 || !is_float(table.type)) return;
        Node fused{graph.op("rope_store"), rope->attributes, {node.inputs[0], node.inputs[1]},
                   node.outputs,           node.where,       "rope+set_rows"};
        fused.inputs.insert(fused.inputs.end(), rope->inputs.begin(), rope->inputs.end());
        fused.inputs.insert(fused.inputs.end(), node.inputs.begin() + 3, node.inputs.end());
        graph.replace(fused);
    });
}

}  // namespace quern::detail
