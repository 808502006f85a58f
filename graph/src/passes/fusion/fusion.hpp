// Each pass replaces a pattern of nodes by one that does the same work in fewer launches. `fuse` runs them in order.
#pragma once

#include "graph/src/passes/rules.hpp"
#include "ops/src/core/inputs.hpp"

namespace quern::detail {

/// What fusion must know of the device.
struct FusionTarget {
    /// Whether these two weights are sure to get the same layout.
    std::function<bool(int first, int second)> share_layout;
    /// Whether some variant runs this node.
    std::function<bool(const Node&)> can_run;
};

void fuse_norm_affine(Rewriter& graph);
/// The other residuals come late, but by then this sum and its factor would be one map.
void fuse_scaled_residuals(Rewriter& graph);
/// It comes before the weighted sums, which would take the softmax of the shares.
void fuse_choices_of_experts(Rewriter& graph);
void fuse_weighted_sums(Rewriter& graph);
/// It comes before the epilogues, which would take the gate that follows a delta net.
void fuse_recurrent_steps(Rewriter& graph, const FusionTarget& target);
/// Each product takes its own first, since one epilogue would have no room for those of two products that are added.
void fuse_gains_and_biases(Rewriter& graph, const FusionTarget& target);
void fuse_elementwise(Rewriter& graph);
void fuse_epilogues(Rewriter& graph, const FusionTarget& target);
void fuse_tables_of_experts(Rewriter& graph);
void fuse_epilogues_of_pixels(Rewriter& graph);
void merge_sibling_products(Rewriter& graph, const FusionTarget& target);
void fuse_products_with_their_norms(Rewriter& graph, const FusionTarget& target);
void fuse_norms_into_products(Rewriter& graph);
void read_products_in_place(Rewriter& graph, const FusionTarget& target);
void fuse_attention_steps(Rewriter& graph, const FusionTarget& target);
void fuse_rope_stores(Rewriter& graph);
void fuse_norms_into_ropes(Rewriter& graph, const FusionTarget& target);
void fuse_residuals(Rewriter& graph);
/// Joins finished products to the choice before them, or to the sum after them.
void fuse_products_of_experts(Rewriter& graph, const FusionTarget& target);
void fuse_residuals_into_products(Rewriter& graph, const FusionTarget& target);
/// It comes last, since a product or a norm could not take in such a chain.
void fuse_across_types_and_views(Rewriter& graph);

/// Puts its decomposition in place of a fused node that no variant runs, if variants run all its parts.
void decompose_what_cannot_run(Rewriter& graph, const FusionTarget& target);

inline void fuse(Rewriter& graph, const FusionTarget& target) {
    fuse_norm_affine(graph);
    fuse_scaled_residuals(graph);
    fuse_choices_of_experts(graph);
    fuse_weighted_sums(graph);
    fuse_recurrent_steps(graph, target);
    fuse_gains_and_biases(graph, target);
    fuse_elementwise(graph);
    fuse_epilogues(graph, target);
    fuse_tables_of_experts(graph);
    fuse_epilogues_of_pixels(graph);
    merge_sibling_products(graph, target);
    read_products_in_place(graph, target);
    fuse_products_with_their_norms(graph, target);
    fuse_norms_into_products(graph);
    fuse_attention_steps(graph, target);
    fuse_rope_stores(graph);
    fuse_norms_into_ropes(graph, target);
    fuse_residuals(graph);
    fuse_products_of_experts(graph, target);
    graph.sort();
    fuse_residuals_into_products(graph, target);
    fuse_across_types_and_views(graph);
    decompose_what_cannot_run(graph, target);
}

inline bool is_norm(const Node* node) { return is_op(node, "rms_norm") || is_op(node, "layer_norm"); }
/// A node's attributes and named inputs, for a pass to change. The inputs point into the node.
template <class Form, template <class> class Inputs>
struct Named {
    Named() = default;
    explicit Named(const Node& node) : form(node.attributes.as<Form>()), in(named_inputs<Inputs>(form, node.inputs)) {}

    /// `node`, with these attributes and inputs.
    Node in_place_of(Node node) const {
        node.attributes = Attributes::from(form);
        node.inputs = listed_inputs(form, in);
        return node;
    }

    Form form{};
    Inputs<int> in{};
};

}  // namespace quern::detail
