#include <algorithm>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {

void fuse_norm_affine(Rewriter& graph) {
    graph.for_each_node([&](const Node& node) {
        const bool is_gain = is_op(&node, "mul");
        if ((!is_gain && !is_op(&node, "add")) || node.inputs.size() != 2) return;
        for (const auto& [value, vector] : either_way(node)) {
            const Node* norm = graph.absorbable_in_order(value);
            if (!is_norm(norm) || value == vector || graph.type(value).type != f32) continue;
            Named<NormAttributes, NormInputs> fused(*norm);
            auto& [form, in] = fused;
            if (form.bias || (is_gain && form.gain) ||
                graph.type(vector).shape != Shape{graph.type(value).shape.back()})
                continue;
            (is_gain ? form.gain : form.bias) = true;
            (is_gain ? in.gain : in.bias) = &vector;
            return graph.replace(fused.in_place_of({.op = norm->op,
                                                    .outputs = node.outputs,
                                                    .where = norm->where,
                                                    .label = norm->label + "+" + node.label}));
        }
    });
}

void fuse_elementwise(Rewriter& graph) {
    // These keep a kernel's source short, and its arguments within the 1,024 bytes that OpenCL promises.
    constexpr std::size_t most_words = 48, most_inputs = 6;
    const auto in_floats = [&](const Node& node) {
        const auto holds_floats = [&](int value) { return is_float(graph.type(value).type); };
        return node.op->traits->expression && std::ranges::all_of(node.inputs, holds_floats) &&
               holds_floats(node.outputs[0]);
    };
    const auto expression_of = [](const Node& node) {
        return Expression(node.op->traits->expression(node.attributes));
    };

    graph.for_each_node([&](const Node& node) {
        if (!in_floats(node)) return;
        const TensorType& result = graph.type(node.outputs[0]);
        Node fused{.op = graph.op("map"), .outputs = node.outputs, .where = node.where};
        const auto as_input = [&](int value) {
            if (std::ranges::count(fused.inputs, value) == 0) fused.inputs.push_back(value);
            return Expression::input(std::ranges::find(fused.inputs, value) - fused.inputs.begin());
        };
        std::vector<Expression> operands;
        for (const int input : node.inputs) {
            // A 16-bit value is rounded on its way, and a smaller one would be computed many times over.
            const Node* inner = graph.absorbable_in_order(input);
            if (inner == nullptr || !in_floats(*inner) || graph.type(input) != TensorType{f32, result.shape}) {
                operands.push_back(as_input(input));
                continue;
            }
            std::vector<Expression> inner_operands;
            std::ranges::transform(inner->inputs, std::back_inserter(inner_operands), as_input);
            operands.push_back(expression_of(*inner).substituted(inner_operands));
            fused.label += inner->label + "+";
        }
        const Expression expression = expression_of(node).substituted(operands);
        if (fused.label.empty() || expression.length() > most_words || fused.inputs.size() > most_inputs) return;
        fused.attributes = Attributes::from(MapAttributes{expression.text(), result.type});
        fused.label += node.label;
        graph.replace(fused);
    });
}

}  // namespace quern::detail
