#include <algorithm>
#include <map>
#include <tuple>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/product/product.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

bool is_weight(const Rewriter& graph, int value) { return graph.graph().values[value].weight.has_value(); }

bool is_product(const Node* node) { return is_op(node, "mul_mat") || is_op(node, "mul_mat_id"); }

/// Whether two products of one weight each can share a kernel's loop.
bool are_siblings(const Rewriter& graph, const FusionTarget& target, const Node& a, const Node& b) {
    const int first = a.inputs[1], second = b.inputs[1];
    const bool shapes_agree = is_op(&a, "mul_mat_id")
                                  ? a.inputs.back() == b.inputs.back() && graph.type(first) == graph.type(second)
                                  : graph.type(first).rank() == 2 && graph.type(second).rank() == 2;
    return a.op == b.op && a.inputs[0] == b.inputs[0] && is_weight(graph, first) && is_weight(graph, second) &&
           graph.type(first).type == graph.type(second).type && shapes_agree && target.share_layout(first, second);
}

bool is_row_of(const TensorType& operand, const TensorType& result) {
    return operand.rank() > 0 && operand.shape.back() == result.shape.back() && rows_of(operand.shape) == 1;
}

}  // namespace

void fuse_epilogues(Rewriter& graph, const FusionTarget& target) {
    graph.for_each_node([&](const Node& node) {
        const TensorType& result = graph.type(node.outputs[0]);
        if (!node.op->expression || result.type != f32) return;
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

        Node fused{.op = products[0]->op,
                   .inputs = {products[0]->inputs[0]},
                   .outputs = node.outputs,
                   .where = products[0]->where};
        std::vector<int> terms;
        for (const Node* product : products) {
            fused.inputs.push_back(product->inputs[1]);
            fused.label += product->label + "+";
            terms.push_back(product->outputs[0]);
        }
        std::vector<Expression> operands;
        for (const int input : node.inputs) {
            const TensorType& type = graph.type(input);
            if (type.type != f32 || (type != result && !is_row_of(type, result))) return;
            if (std::ranges::count(terms, input) == 0) terms.push_back(input), fused.inputs.push_back(input);
            operands.push_back(Expression::input(std::ranges::find(terms, input) - terms.begin()));
        }
        const ProductAttributes form{
            .weights = static_cast<int>(products.size()),
            .paired = products.size() == 2,
            .epilogue = Expression(node.op->expression(node.attributes)).substituted(operands).text(),
            .operands = static_cast<int>(terms.size() - products.size()),
            .routed = is_op(products[0], "mul_mat_id")};
        if (form.operands > ProductAttributes::most_operands) return;
        if (form.routed) fused.inputs.push_back(products[0]->inputs.back());
        fused.attributes = Attributes::from(form);
        fused.label += node.label;
        graph.replace(fused);
    });
}

void merge_sibling_products(Rewriter& graph, const FusionTarget& target) {
    // A product whose other operands are all weights cannot depend on its siblings.
    const auto can_merge = [&](const Node& node) {
        if (!is_op(&node, "mul_mat") || node.attributes.as<ProductAttributes>().weights != 1) return false;
        const auto constant_row = [&](int value) {
            return is_weight(graph, value) && is_row_of(graph.type(value), graph.type(node.outputs[0]));
        };
        return std::all_of(node.inputs.begin() + 2, node.inputs.end(), constant_row);
    };
    // For each x and epilogue, the products that have room for more siblings: one for each type and layout.
    std::map<std::tuple<int, std::string, int>, std::vector<int>> open;
    graph.for_each_node([&](const Node& node) {
        if (!can_merge(node) || graph.reads_written_state(node) || !are_siblings(graph, target, node, node)) return;
        auto form = node.attributes.as<ProductAttributes>();
        std::vector<int>& results = open[{node.inputs[0], form.epilogue, form.operands}];
        const auto first = std::ranges::find_if(
            results, [&](int result) { return are_siblings(graph, target, *graph.producer(result), node); });
        if (first == results.end()) return results.push_back(node.outputs[0]);

        Node merged = *graph.producer(*first);
        form = merged.attributes.as<ProductAttributes>();
        merged.inputs.insert(merged.inputs.begin() + 1 + form.weights++, node.inputs[1]);
        merged.inputs.insert(merged.inputs.end(), node.inputs.begin() + 2, node.inputs.end());
        merged.outputs.push_back(node.outputs[0]);
        merged.label += "+" + node.label;
        merged.attributes = Attributes::from(form);
        graph.replace(merged);
        if (form.weights == ProductAttributes::most_weights) results.erase(first);
    });
}

void read_products_in_place(Rewriter& graph, const FusionTarget& target) {
    // Only a weight can be repacked, and the gradients of a product multiply transposed views.
    graph.for_each_node([&](const Node& node) {
        if (!is_op(&node, "mul_mat") || is_weight(graph, node.inputs[1])) return;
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
            if (!is_product(user) || user->inputs[0] != value || std::ranges::count(user->inputs, value) != 1) return;
            products.push_back(*user);
        }
        for (Node& product : products) {
            auto form = product.attributes.as<ProductAttributes>();
            form.normed = true;
            form.norm = norm.attributes.as<NormAttributes>();
            product.attributes = Attributes::from(form);
            product.inputs.erase(product.inputs.begin());
            product.inputs.insert(product.inputs.begin(), norm.inputs.begin(), norm.inputs.end());
            product.label = norm.label + "+" + product.label;
            graph.replace(product);
        }
    });
}

}  // namespace quern::detail
