#include <algorithm>

#include "graph/src/passes/fusion/fusion.hpp"
#include "graph/src/passes/rules.hpp"
#include "ops/src/defs/product/product_and_norm.hpp"

namespace quern::detail {

void fuse_products_with_their_norms(Rewriter& graph, const FusionTarget& target) {
    const auto fused = [&](Match& match) -> Replacement {
        const Node &norm = match.root(), &product = match.node("product");
        const auto form = norm.attributes.as<NormAttributes>();
        const NormAttributes affine{form.centered, form.eps, form.gain, form.bias};
        const auto vectors = std::span(norm.inputs).subspan(1);
        // The fused node has one place in the order, so nothing that it reads may come between its two parts.
        const auto is_weight = [&](int value) { return graph.is_weight(value); };
        if (product.outputs.size() != 1 || norm.attributes != Attributes::from(affine) ||
            !std::ranges::all_of(vectors, is_weight) || graph.reads_written_state(product))
            return {};
        // Such a norm will take in its residual, which would otherwise be a step of its own.
        const int normed = norm.outputs[0];
        const auto is_sum = [](const Node* user) { return user->op->name == "add"; };
        if (graph.has_one_user(normed) && std::ranges::any_of(graph.users(normed), is_sum)) return {};

        const ProductAndNormAttributes both{product.attributes.as<ProductAttributes>(), affine,
                                            !graph.has_one_user(product.outputs[0])};
        Node node{graph.op("mul_mat_and_norm"),    Attributes::from(both), product.inputs, norm.outputs, product.where,
                  product.label + "+" + norm.label};
        node.inputs.insert(node.inputs.end(), vectors.begin(), vectors.end());
        if (both.keeps_product) node.outputs.push_back(product.outputs[0]);
        if (!target.can_run(node)) return {};
        return node;
    };
    rewrite(graph,
            {{"a product and the norm of its result", "layer_norm/rms_norm(product:&mul_mat(...), ...)", fused}});
    graph.sort();
}

}  // namespace quern::detail
