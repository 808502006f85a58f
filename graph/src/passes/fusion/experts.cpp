// A mixture of experts: the choice and its shares, the operands that depend on the expert, and the sum of the results.
#include "ops/src/defs/product/experts.hpp"

#include <algorithm>

#include "graph/src/passes/fusion/products.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

using NamedChoice = Named<ChoiceAttributes, ChoiceInputs>;
using Normalizing = ChoiceAttributes::Normalizing;

int before_reshapes(const Rewriter& graph, int value) {
    while (is_op(graph.producer(value), "reshape")) value = graph.producer(value)->inputs[0];
    return value;
}

bool is_plain_softmax(const Node* node) {
    return is_op(node, "softmax") && node->attributes == Attributes::from(SoftmaxAttributes{});
}

bool is_on_last_axis(const Rewriter& graph, const Node& node) {
    return node.attributes.as<AxisAttributes>().axis == graph.type(node.inputs[0]).rank() - 1;
}

/// `old` with this form, and with the root's result as its shares.
Node choice_giving_root(const Match& match, const Node& old, const NamedChoice& choice, std::string_view label) {
    return choice.in_place_of({.op = match.graph().op("choose_experts"),
                               .outputs = {old.outputs[0], match.root().outputs.back()},
                               .where = old.where,
                               .label = std::string(label)});
}

/// The choice that a `top_k` of these scores is, if its ids pick experts.
std::optional<NamedChoice> choice_of(const Rewriter& graph, const Node& top, const int& scores) {
    const auto [descending, used] = top.attributes.as<SortAttributes>();
    const Size& experts = graph.type(scores).shape.back();
    const auto picks_experts = [](const Node* user) { return is_op(user, "mul_mat_id"); };
    if (!descending || !used.is_constant() || used.value() < 1 || used.value() > ChoiceAttributes::most_used ||
        !experts.is_constant() || experts.value() > ChoiceAttributes::most_experts || graph.type(scores).type != f32 ||
        std::ranges::none_of(graph.users(top.outputs[0]), picks_experts))
        return {};
    NamedChoice choice;
    choice.form.used = static_cast<int>(used.value());
    choice.in.scores = &scores;
    return choice;
}

Replacement as_choice(Match& match) {
    const Rewriter& graph = match.graph();
    const Node &top = match.root(), *before = graph.absorbable_in_order(top.inputs[0]);
    const bool softmaxed = is_plain_softmax(before) && graph.type(before->inputs[0]).type == f32;
    auto choice = choice_of(graph, top, (softmaxed ? before : &top)->inputs[0]);
    if (!choice) return {};
    choice->form.softmaxed = softmaxed;
    return choice_giving_root(match, top, *choice, softmaxed ? "softmax+top_k" : "top_k");
}

Replacement as_biased_choice(Match& match) {
    const Rewriter& graph = match.graph();
    const Node& top = match.node("ids");
    const TensorType& scores = graph.type(match.index("scores"));
    auto choice = choice_of(graph, top, match.index("scores"));
    if (!choice || !is_on_last_axis(graph, match.root()) || graph.user_count(top.outputs[1]) > 0 ||
        graph.is_output(top.outputs[1]) || graph.type(match.index("bias")) != TensorType{f32, {scores.shape.back()}})
        return {};
    choice->form.biased = true, choice->in.bias = &match.index("bias");
    return choice_giving_root(match, top, *choice, "add+top_k+gather");
}

/// A rule that moves the root into the choice whose shares it changes. `Extend` says whether the choice can take it.
template <bool (*Extend)(const Match&, NamedChoice&), std::size_t Readers = 1>
Replacement with_new_shares(Match& match) {
    const Rewriter& graph = match.graph();
    const int shares = match.index("shares");
    const Node& old = match.node("shares");
    if (shares != old.outputs[1] || graph.is_output(shares) || graph.user_count(shares) != Readers ||
        match.result() != graph.type(shares))
        return {};
    NamedChoice choice(old);
    if (!Extend(match, choice)) return {};
    return choice_giving_root(match, old, choice, old.label + "+" + match.root().label);
}

bool add_softmax_of_shares(const Match& match, NamedChoice& choice) {
    if (!choice.form.has_plain_shares() || !is_plain_softmax(&match.root())) return false;
    choice.form.normalizing = Normalizing::softmax;
    return true;
}

bool add_division_of_shares(const Match& match, NamedChoice& choice) {
    const Rewriter& graph = match.graph();
    Shape of_sums = match.result().shape;
    of_sums.back() = 1;
    if (!choice.form.has_plain_shares() || !is_on_last_axis(graph, match.node("sum")) ||
        graph.type(match.root().inputs[1]).shape != of_sums)
        return false;
    ChoiceAttributes& form = choice.form;
    form.division_eps = match.has("eps") ? static_cast<float>(match.number("eps")) : 0;
    // The total of all experts' exponentials cancels.
    const bool is_softmax = form.softmaxed && form.division_eps == 0;
    form.normalizing = is_softmax ? Normalizing::softmax : Normalizing::division;
    form.softmaxed = form.softmaxed && !is_softmax;
    return true;
}

bool add_factor_of_shares(const Match& match, NamedChoice& choice) {
    if (choice.form.factor != 1) return false;
    choice.form.factor = static_cast<float>(match.number("factor"));
    return true;
}

bool add_scales_of_shares(const Match& match, NamedChoice& choice) {
    const Rewriter& graph = match.graph();
    const int& scales = match.index("scales");
    if (choice.form.scaled || match.index("ids") != match.node("shares").outputs[0] || !graph.is_weight(scales) ||
        graph.type(scales) != TensorType{f32, {graph.type(*choice.in.scores).shape.back()}})
        return false;
    choice.form.scaled = true, choice.in.scales = &scales;
    return true;
}

/// The table from which the product's ids have picked this operand's rows.
std::optional<Value> table_behind(const Match& match, const NamedProduct& product, int operand) {
    const Rewriter& graph = match.graph();
    const Node* rows = graph.producer(before_reshapes(graph, operand));
    if (!is_op(rows, "get_rows") || rows->attributes.as<GetRowsAttributes>().batch_axes != 0 ||
        rows->inputs[1] != *product.in.ids)
        return {};
    const Value table = match.value(rows->inputs[0]);
    const Size &experts = graph.type(*product.in.weights[0]).shape[0], &width = graph.type(operand).shape.back();
    if (!is_float(table.type()) || table.size(0) != experts || table.tensor_type().count() != experts * width ||
        rows_of(graph.type(operand).shape) != graph.type(*product.in.ids).count())
        return {};
    // A matrix may lie in tiles for the sake of another reader. A weight that is derived from it does not.
    const Value reshaped = reshape(table, {experts, 1, width});
    return match.is_weight(table) == match.is_weight(reshaped) ? std::optional(reshaped) : std::nullopt;
}

Replacement with_tables(Match& match) {
    NamedProduct product(match.root());
    auto& [form, in] = product;
    const int before = form.expert_operands;
    std::vector<int> tables(form.operands);
    for (int k = 0; k < form.operands; ++k) {
        const auto table = form.is_by_expert(k) ? std::nullopt : table_behind(match, product, *in.operands[k]);
        if (!table) continue;
        tables[k] = table->index();
        in.operands[k] = &tables[k], form.expert_operands |= 1 << k;
    }
    return form.expert_operands == before ? Replacement{} : product.in_place_of(match.root());
}

Replacement as_summed_product(Match& match, const FusionTarget& target) {
    const Rewriter& graph = match.graph();
    const Node& root = match.root();
    const auto [sum_form, sum_in] = Named<WeightedSumAttributes, WeightedSumInputs>(root);
    const Node* product = graph.absorbable(*sum_in.x);
    if (!is_op(product, "mul_mat_id") || sum_form.softmaxed) return {};
    const SummedProductAttributes form{product->attributes.as<ProductAttributes>(), sum_form.added};
    Node node{graph.op("mul_mat_id_and_sum"),   Attributes::from(form), product->inputs, root.outputs, product->where,
              product->label + "+" + root.label};
    node.inputs.push_back(before_reshapes(graph, *sum_in.weights));
    if (form.added) node.inputs.push_back(*sum_in.addend);
    return target.can_run(node) ? node : Replacement{};
}

Replacement as_choosing_product(Match& match, const FusionTarget& target) {
    const Rewriter& graph = match.graph();
    const Node &product = match.root(), *choice = graph.producer(product.inputs.back());
    if (!is_op(choice, "choose_experts") || graph.reads_written_state(*choice)) return {};
    // What comes later may depend on the choice.
    const auto comes_first = [&](int input) {
        const Node* maker = graph.producer(input);
        return maker == nullptr || graph.order_of(*maker) < graph.order_of(*choice);
    };
    std::vector<int> inputs(product.inputs.begin(), product.inputs.end() - 1);
    if (!std::ranges::all_of(inputs, comes_first)) return {};
    inputs.insert(inputs.end(), choice->inputs.begin(), choice->inputs.end());
    const ChoosingProductAttributes form{product.attributes.as<ProductAttributes>(),
                                         choice->attributes.as<ChoiceAttributes>()};
    Node node{graph.op("mul_mat_id_and_choice"),
              Attributes::from(form),
              inputs,
              {product.outputs[0], choice->outputs[0], choice->outputs[1]},
              product.where,
              choice->label + "+" + product.label};
    return target.can_run(node) ? node : Replacement{};
}

}  // namespace

void fuse_choices_of_experts(Rewriter& graph) {
    rewrite(graph,
            {{"choice of experts with a bias", "gather(scores, ids:&top_k(add(scores, bias)))", as_biased_choice}});
    rewrite(graph,
            {{"choice of experts", "top_k(_)", as_choice},
             {"softmax of shares", "softmax(shares:&choose_experts(...))", with_new_shares<add_softmax_of_shares>},
             {"shares over their sum",
              "div(shares:&choose_experts(...), {reshape*(sum:sum(shares)) | add(reshape*(sum:sum(shares)), #eps)})",
              with_new_shares<add_division_of_shares, 2>},
             {"factor of shares", "mul(shares:&choose_experts(...), #factor)", with_new_shares<add_factor_of_shares>},
             {"scales of shares", "mul(shares:&choose_experts(...), get_rows(scales, ids))",
              with_new_shares<add_scales_of_shares>}});
}

void fuse_tables_of_experts(Rewriter& graph) {
    rewrite(graph, {{"operands for each expert", "mul_mat_id(...)", with_tables}});
}

void fuse_products_of_experts(Rewriter& graph, const FusionTarget& target) {
    rewrite(graph, {{"experts and their sum", "weighted_sum(...)",
                     [&](Match& match) { return as_summed_product(match, target); }}});
    rewrite(graph, {{"experts and their choice", "mul_mat_id(...)",
                     [&](Match& match) { return as_choosing_product(match, target); }}});
}

}  // namespace quern::detail
