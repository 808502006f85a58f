#include <algorithm>
#include <map>
#include <tuple>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/product/product.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

using NamedProduct = Named<ProductAttributes, ProductInputs>;

bool is_weight(const Rewriter& graph, int value) { return graph.graph().values[value].weight.has_value(); }

bool is_product(const Node* node) { return is_op(node, "mul_mat") || is_op(node, "mul_mat_id"); }

/// Whether two products of one weight each can share a kernel's loop.
bool are_siblings(const Rewriter& graph, const FusionTarget& target, const Node& a, const Node& b) {
    if (a.op != b.op) return false;
    const auto of_a = NamedProduct(a).in, of_b = NamedProduct(b).in;
    const int first = *of_a.weights[0], second = *of_b.weights[0];
    const bool shapes_agree = is_op(&a, "mul_mat_id")
                                  ? *of_a.ids == *of_b.ids && graph.type(first) == graph.type(second)
                                  : graph.type(first).rank() == 2 && graph.type(second).rank() == 2;
    return *of_a.x == *of_b.x && is_weight(graph, first) && is_weight(graph, second) &&
           graph.type(first).type == graph.type(second).type && shapes_agree && target.share_layout(first, second);
}

bool is_row_of(const TensorType& operand, const TensorType& result) {
    return operand.rank() > 0 && operand.shape.back() == result.shape.back() && rows_of(operand.shape) == 1;
}

}  // namespace

void fuse_epilogues(Rewriter& graph, const FusionTarget& target) {
    graph.for_each_node([&](const Node& node) {
        const TensorType& result = graph.type(node.outputs[0]);
        if (!node.op->traits->expression || result.type != f32) return;
        std::vector<const Node*> products;
        for (const int input : node.inputs) {
            const Node* product = graph.absorbable_in_order(input);
            if (!is_product(product) || !product->attributes.as<ProductAttributes>().is_plain() ||
                graph.type(input) != result)
                continue;
            if (products.empty() ||
                (products.size() == 1 && product != products[0] && are_siblings(graph, target, *products[0], *product)))
                products.push_back(product);
        }
        if (products.empty()) return;

        NamedProduct fused(*products[0]);
        auto& [form, in] = fused;
        if (products.size() == 2) in.weights.push_back(NamedProduct(*products[1]).in.weights[0]);
        std::string label;
        std::vector<int> terms;
        for (const Node* product : products) label += product->label + "+", terms.push_back(product->outputs[0]);
        std::vector<Expression> operands;
        for (const int& input : node.inputs) {
            const TensorType& type = graph.type(input);
            if (type.type != f32 || (type != result && !is_row_of(type, result))) return;
            if (std::ranges::count(terms, input) == 0) terms.push_back(input), in.operands.push_back(&input);
            operands.push_back(Expression::input(std::ranges::find(terms, input) - terms.begin()));
        }
        form.weights = static_cast<int>(in.weights.size());
        form.paired = form.weights == 2;
        form.epilogue = Expression(node.op->traits->expression(node.attributes)).substituted(operands).text();
        form.operands = static_cast<int>(in.operands.size());
        if (form.operands > ProductAttributes::most_operands) return;
        graph.replace(fused.in_place_of({.op = products[0]->op,
                                         .outputs = node.outputs,
                                         .where = products[0]->where,
                                         .label = label + node.label}));
    });
}

void merge_sibling_products(Rewriter& graph, const FusionTarget& target) {
    // A product whose other operands are all weights cannot depend on its siblings.
    const auto can_merge = [&](const Node& node) {
        if (!is_op(&node, "mul_mat")) return false;
        const auto [form, in] = NamedProduct(node);
        return form.weights == 1 && std::ranges::all_of(in.operands, [&](const int* operand) {
                   return is_weight(graph, *operand) && is_row_of(graph.type(*operand), graph.type(node.outputs[0]));
               });
    };
    // For each x and epilogue, the products that have room for more siblings: one for each type and layout.
    std::map<std::tuple<int, std::string, int>, std::vector<int>> open;
    graph.for_each_node([&](const Node& node) {
        if (!can_merge(node) || graph.reads_written_state(node) || !are_siblings(graph, target, node, node)) return;
        const auto [form, in] = NamedProduct(node);
        std::vector<int>& results = open[{*in.x, form.epilogue, form.operands}];
        const auto first = std::ranges::find_if(
            results, [&](int result) { return are_siblings(graph, target, *graph.producer(result), node); });
        if (first == results.end()) return results.push_back(node.outputs[0]);

        const Node& sibling = *graph.producer(*first);
        NamedProduct both(sibling);
        ++both.form.weights;
        both.in.weights.push_back(in.weights[0]);
        both.in.operands.insert(both.in.operands.end(), in.operands.begin(), in.operands.end());
        Node merged = both.in_place_of(sibling);
        merged.outputs.push_back(node.outputs[0]);
        merged.label += "+" + node.label;
        graph.replace(merged);
        if (both.form.weights == ProductAttributes::most_weights) results.erase(first);
    });
}

void read_products_in_place(Rewriter& graph, const FusionTarget& target) {
    // Only a weight can be repacked, and the gradients of a product multiply transposed views.
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "mul_mat") || is_weight(graph, *NamedProduct(node).in.weights[0])) return;
        Node strided = node;
        strided.op = graph.op("mul_mat_strided");
        if (target.can_run(strided)) graph.replace(strided);
    });
}

void fuse_norms_into_products(Rewriter& graph) {
    graph.for_each_node([&](const Node& norm) {
        const int value = norm.outputs[0];
        if (!is_norm(&norm) || graph.type(value).type != f32 || graph.is_output(value) ||
            graph.reads_written_state(norm))
            return;
        std::vector<Node> products;
        for (const Node* user : graph.users(value)) {
            if (!is_product(user) || *NamedProduct(*user).in.x != value || std::ranges::count(user->inputs, value) != 1)
                return;
            products.push_back(*user);
        }
        const auto [norm_form, norm_in] = Named<NormAttributes, NormInputs>(norm);
        for (Node& product : products) {
            NamedProduct fused(product);
            fused.form.normed = true, fused.form.norm = norm_form;
            fused.in.x = norm_in.x, fused.in.gain = norm_in.gain, fused.in.bias = norm_in.bias;
            product.label = norm.label + "+" + product.label;
            graph.replace(fused.in_place_of(product));
        }
    });
}

}  // namespace quern::detail
