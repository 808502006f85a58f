// The elementwise ops after a product become its epilogue.
#include <algorithm>

#include "graph/src/passes/fusion/fusion.hpp"
#include "graph/src/passes/fusion/products.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

/// A product whose result an elementwise op reads as this input.
struct ReadProduct {
    int input;
    const Node* node;
};

/// The product that the value is, or is a reshaping of, if nothing else reads it and its epilogue can go on.
const Node* product_behind(const Rewriter& graph, int value) {
    const Node* node = graph.absorbable_in_order(value);
    while (is_op(node, "reshape")) node = graph.absorbable_in_order(node->inputs[0]);
    return is_product(node) && !node->attributes.as<ProductAttributes>().normed ? node : nullptr;
}

Value in_shape(const Value& x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

Shape with_one_column(Shape shape) {
    if (!shape.empty()) shape.back() = 1;
    return shape;
}

/// An operand that is broadcast to the match's result, in a shape that the product's epilogue takes, if it means one.
std::optional<Value> as_operand(const Match& match, const Value& operand, const TensorType& product) {
    if (!is_float(operand.type())) return {};
    const TensorType& result = match.result();
    const Size count = operand.tensor_type().count(), &columns = product.shape.back();
    if (count == 1 && columns != 1) {
        // Siblings read their operands alike, and those are rows.
        const Value single = in_shape(operand, {1});
        return match.is_weight(single) ? expand(single, {columns}) : single;
    }
    if (columns != 1 && operand.shape() == with_one_column(result.shape) && result.shape.back() == columns)
        return in_shape(operand, with_one_column(product.shape));
    const auto first = std::ranges::find_if(operand.shape(), [](const Size& size) { return size != 1; });
    if (!std::equal(first, operand.shape().end(), result.shape.end() - (operand.shape().end() - first))) return {};
    if (operand.shape() == product.shape) return operand;
    if (count == columns) return in_shape(operand, {columns});
    return count == result.count() ? std::optional(reshape(operand, product.shape)) : std::nullopt;
}

/// One product, or a pair, with their own epilogues and then the root.
std::optional<Value> with_root_as_epilogue(Match& match, std::span<const ReadProduct> products) {
    // Each use of a product repeats the text of its epilogue.
    constexpr std::size_t most_words = 128;
    const Node &root = match.root(), &first = *products[0].node;
    const TensorType& product_type = match.graph().type(first.outputs[0]);
    NamedProduct fused(first);
    auto& [form, in] = fused;
    if (products.size() == 2) {
        form.paired = true, form.weights = 2;
        in.weights.push_back(NamedProduct(*products[1].node).in.weights[0]);
    }
    std::vector<int> operands;
    const auto term_for = [&](int operand) {
        if (std::ranges::count(operands, operand) == 0) operands.push_back(operand);
        return Expression::input(fused.form.weights + (std::ranges::find(operands, operand) - operands.begin()));
    };

    std::map<int, Expression> of_products;
    std::string label;
    for (std::size_t sums = 0; const auto& [input, node] : products) {
        const NamedProduct own(*node);
        std::vector<Expression> terms;
        while (std::ssize(terms) < own.form.weights) terms.push_back(Expression::input(sums++));
        for (const int* operand : own.in.operands) terms.push_back(term_for(*operand));
        const Expression result = Expression(own.form.epilogue).substituted(terms);
        of_products.emplace(input, own.form.result == f32 ? result : result.converted_to(own.form.result));
        label += node->label + "+";
    }
    std::vector<Expression> terms;
    for (const int input : root.inputs) {
        if (of_products.contains(input))
            terms.push_back(of_products.at(input));
        else if (const auto operand = as_operand(match, match.value(input), product_type))
            terms.push_back(term_for(operand->index()));
        else
            return {};
    }
    const Expression epilogue = Expression(root.op->traits->expression(root.attributes)).substituted(terms);
    if (operands.size() > ProductAttributes::most_operands || epilogue.length() > most_words) return {};

    form.epilogue = epilogue.text(), form.result = match.result().type;
    form.operands = static_cast<int>(operands.size());
    in.operands.clear();
    for (const int& operand : operands) in.operands.push_back(&operand);
    const Node node = fused.in_place_of({.op = first.op, .where = first.where, .label = label + root.label});
    return in_shape(match.add_fused(node)[0], match.result().shape);
}

std::optional<Value> as_epilogue(Match& match, const FusionTarget& target) {
    const Rewriter& graph = match.graph();
    if (!match.root().op->traits->expression || !is_float(match.result().type)) return {};
    std::vector<ReadProduct> products;
    for (const int input : match.root().inputs)
        if (const Node* node = product_behind(graph, input);
            node && graph.type(input).count() == match.result().count())
            products.push_back({input, node});

    for (std::size_t second = 1; second < products.size(); ++second) {
        const Node &a = *products[0].node, &b = *products[second].node;
        if (&a == &b || graph.type(a.outputs[0]) != graph.type(b.outputs[0]) || !are_siblings(graph, target, a, b))
            continue;
        if (auto pair = with_root_as_epilogue(match, std::array{products[0], products[second]})) return pair;
    }
    for (const ReadProduct& product : products)
        if (auto single = with_root_as_epilogue(match, {&product, 1})) return single;
    return {};
}

/// Whether it is an f32 op of one computed value, and of weights or parameters that are less than a matrix.
bool is_gain_or_bias(const Match& match) {
    const Rewriter& graph = match.graph();
    const std::vector<int>& inputs = match.root().inputs;
    const auto is_stored_row = [&](int input) {
        return (graph.is_weight(input) || graph.is_state(input)) && rows_of(graph.type(input).shape) == 1;
    };
    return match.result().type == f32 && inputs.size() == 2 && std::ranges::count_if(inputs, is_stored_row) == 1;
}

}  // namespace

void fuse_gains_and_biases(Rewriter& graph, const FusionTarget& target) {
    rewrite(graph, {{"gain or bias of a product", "mul/div/add/sub(_, _)", [&](Match& match) {
                         return is_gain_or_bias(match) ? as_epilogue(match, target) : std::nullopt;
                     }}});
}

void fuse_epilogues(Rewriter& graph, const FusionTarget& target) {
    rewrite(graph, {{"epilogue of a product", "_(_, ...)", [&](Match& match) { return as_epilogue(match, target); }}});
}

}  // namespace quern::detail
