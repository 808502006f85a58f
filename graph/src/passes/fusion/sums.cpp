#include <utility>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/copies/views.hpp"
#include "ops/src/defs/reductions/weighted_sum.hpp"
#include "ops/src/defs/rows/norms.hpp"
#include "ops/src/defs/rows/softmax.hpp"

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

/// Makes `addend` the last input of `inner`, if its op can take one.
bool take_addend(Node& inner, int addend) {
    const auto take = [&](auto form) {
        if (std::exchange(form.added, true)) return false;
        inner.attributes = Attributes::from(form);
        inner.inputs.push_back(addend);
        return true;
    };
    if (is_norm(&inner)) return take(inner.attributes.as<NormAttributes>());
    return is_op(&inner, "weighted_sum") && take(inner.attributes.as<WeightedSumAttributes>());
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
            const bool softmaxed = softmax != nullptr;
            return graph.replace({graph.op("weighted_sum"),
                                  Attributes::from(WeightedSumAttributes{.softmaxed = softmaxed}),
                                  {x, softmaxed ? softmax->inputs[0] : weights},
                                  node.outputs,
                                  node.where,
                                  softmaxed ? "softmax+mul+sum" : "mul+sum"});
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
            Node fused = *inner;
            if (!take_addend(fused, addend)) continue;
            fused.outputs = node.outputs;
            fused.label += "+" + node.label;
            return graph.replace(fused);
        }
    });
}

}  // namespace quern::detail
