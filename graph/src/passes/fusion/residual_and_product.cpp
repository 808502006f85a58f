// A branch's norm and its sum with the residual move into the products that read that sum.
#include "ops/src/defs/product/residual_and_product.hpp"

#include <algorithm>

#include "graph/src/passes/fusion/products.hpp"

namespace quern::detail {
namespace {

/// The product in place of its x's norm, if it can be.
std::optional<Node> with_residual(const Rewriter& graph, const FusionTarget& target, const Node& norm,
                                  const Node& product, bool keeps_sum) {
    const int sum = norm.outputs[0];
    if (!is_op(&product, "mul_mat") || product.inputs[0] != sum || std::ranges::count(product.inputs, sum) != 1 ||
        graph.reads_written_state(product))
        return {};
    const Named<NormAttributes, NormInputs> branch(norm);
    const NamedProduct plain(product);
    Named<ResidualAndProductAttributes, ResidualAndProductInputs> fused;
    fused.form = {plain.form, branch.form, keeps_sum};
    fused.in = {plain.in, branch.in.gain, branch.in.addend};
    fused.in.x = branch.in.x;
    Node node = fused.in_place_of({.op = graph.op("residual_and_mul_mat"),
                                   .outputs = product.outputs,
                                   .where = product.where,
                                   .label = norm.label + "+" + product.label});
    if (keeps_sum) node.outputs.push_back(sum);
    return target.can_run(node) ? std::optional(std::move(node)) : std::nullopt;
}

bool is_residual_of_norm(const Rewriter& graph, const Node& node) {
    if (!is_op(&node, "rms_norm") || graph.reads_written_state(node)) return false;
    const auto form = node.attributes.as<NormAttributes>();
    return form.added && !form.bias && form.activation.empty() && graph.type(node.inputs[0]).type == f32;
}

}  // namespace

void fuse_residuals_into_products(Rewriter& graph, const FusionTarget& target) {
    // A node that is replaced keeps its place, so the list stays in order.
    for (const Node& node : graph.graph().nodes) {
        if (node.op == nullptr || !is_residual_of_norm(graph, node)) continue;
        // A copy, since the last replacement removes the norm from the graph.
        const Node norm = node;  // NOLINT(performance-unnecessary-copy-initialization)
        const int sum = norm.outputs[0];
        const std::vector<const Node*> users = graph.users(sum);
        // Only the first reader can stand in for the norm, since nothing else that it reads can depend on the sum.
        if (users.empty() || !with_residual(graph, target, norm, *users.front(), true)) continue;
        // Later products repeat the work, so that they need not wait for the first.
        for (const Node* user : std::span(users).subspan(1))
            if (auto fused = with_residual(graph, target, norm, *user, false)) graph.replace(std::move(*fused));
        if (auto fused = with_residual(graph, target, norm, *users.front(), !graph.has_one_user(sum)))
            graph.replace(std::move(*fused));
        graph.note_rewrite("residual before a product", norm.where);
    }
    graph.sort();
}

}  // namespace quern::detail
