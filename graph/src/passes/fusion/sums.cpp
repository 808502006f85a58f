#include <utility>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

/// Whether `weights` has one value for each row of x, and the rows of a sum are few and fixed.
bool weighs_rows(const TensorType& weights, TensorType x) {
    const Size terms = x.shape[x.rank() - 2], columns = std::exchange(x.shape.back(), 1);
    return x.type == f32 && weights == x && terms.is_constant() && terms.value() > 0 &&
           terms.value() <= WeightedSumAttributes::most_terms && columns.is_constant() && columns.value() > 1;
}

/// The plain softmax over `terms` values that the weights are a reshaping of, or null.
const Node* softmax_behind(const Rewriter& graph, int weights, const Size& terms) {
    const Node* view = graph.absorbable(weights);
    const Node* softmax = is_op(view, "reshape") ? graph.absorbable(view->inputs[0]) : nullptr;
    return is_op(softmax, "softmax") && softmax->attributes == Attributes::from(SoftmaxAttributes{}) &&
                   graph.type(softmax->inputs[0]).shape.back() == terms
               ? softmax
               : nullptr;
}

/// `inner` with the addend, if its op can take one.
std::optional<Node> with_addend(const Node& inner, int addend) {
    const auto take = [&](auto fused) -> std::optional<Node> {
        if (std::exchange(fused.form.added, true)) return {};
        fused.in.addend = &addend;
        return fused.in_place_of(inner);
    };
    if (is_norm(&inner)) return take(Named<NormAttributes, NormInputs>(inner));
    return is_op(&inner, "weighted_sum") ? take(Named<WeightedSumAttributes, WeightedSumInputs>(inner)) : std::nullopt;
}

}  // namespace

void fuse_weighted_sums(Rewriter& graph) {
    graph.for_each_node([&](const Node& node) {
        const Node* product = is_op(&node, "sum") ? graph.absorbable(node.inputs[0]) : nullptr;
        if (!is_op(product, "mul") || product->inputs.size() != 2) return;
        const TensorType& terms = graph.type(node.inputs[0]);
        if (node.attributes.as<AxisAttributes>().axis != terms.rank() - 2) return;
        for (const auto& [x, weights] : either_way(*product)) {
            if (graph.type(x) != terms || !weighs_rows(graph.type(weights), terms)) continue;
            const Node* softmax = softmax_behind(graph, weights, terms.shape[terms.rank() - 2]);
            Named<WeightedSumAttributes, WeightedSumInputs> fused;
            const bool softmaxed = fused.form.softmaxed = softmax != nullptr;
            fused.in = {.x = &x, .weights = softmaxed ? &softmax->inputs.front() : &weights};
            return graph.replace(fused.in_place_of({.op = graph.op("weighted_sum"),
                                                    .outputs = node.outputs,
                                                    .where = node.where,
                                                    .label = softmaxed ? "softmax+mul+sum" : "mul+sum"}));
        }
    });
}

void fuse_residuals(Rewriter& graph) {
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "add") || node.inputs.size() != 2) return;
        for (const auto& [value, addend] : either_way(node)) {
            const Node* inner = graph.absorbable(value);
            if (inner == nullptr || value == addend || graph.type(value).type != f32 ||
                graph.type(addend) != graph.type(value))
                continue;
            auto fused = with_addend(*inner, addend);
            if (!fused) continue;
            fused->outputs = node.outputs;
            fused->label += "+" + node.label;
            return graph.replace(*fused);
        }
    });
}

}  // namespace quern::detail
