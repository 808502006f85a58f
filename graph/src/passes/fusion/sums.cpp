// What norms and weighted sums take in: gains, biases, softmaxes and residuals.
#include <utility>

#include "graph/src/passes/fusion/fusion.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "ops/src/defs/rows/rows.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

/// The operand as a vector with a value for each column, if it is one of any rank, or a weight of one value.
std::optional<Value> as_vector(const Match& match, const Value& operand) {
    const Size& columns = match.result().shape.back();
    if (operand.shape() == Shape{columns}) return operand;
    // The residual of a single row is not a bias, which is the same for all sizes.
    if (operand.shape() == match.result().shape && !match.is_weight(operand)) return {};
    const Size count = operand.tensor_type().count();
    if (count == columns && rows_of(operand.shape()) == 1) return reshape(operand, {columns});
    if (count != 1) return {};
    const Value copies = expand(reshape(operand, {1}), {columns});
    return match.is_weight(copies) ? std::optional(copies) : std::nullopt;
}

Replacement with_gain_or_bias(Match& match) {
    const Node& norm = match.node("norm");
    const TensorType& type = match.graph().type(match.index("norm"));
    const bool is_gain = is_op(&match.root(), "mul");
    Named<NormAttributes, NormInputs> fused(norm);
    auto& [form, in] = fused;
    if (type != match.result() || match.index("norm") == match.index("vector") || form.bias || (is_gain && form.gain))
        return {};
    const auto vector = as_vector(match, match["vector"]);
    if (!vector) return {};
    const int number = vector->index();
    (is_gain ? form.gain : form.bias) = true;
    (is_gain ? in.gain : in.bias) = &number;
    return match.add_fused(
        fused.in_place_of({.op = norm.op, .where = norm.where, .label = norm.label + "+" + match.root().label}));
}

/// To norm x again costs no more than to multiply the shared result, and the norm can then join the step after it.
Replacement with_gain_of_its_own(Match& match) {
    const bool is_gain = is_op(&match.root(), "mul") && match.is_weight(match["vector"]);
    return is_gain && match.node("norm").inputs.size() == 1 ? with_gain_or_bias(match) : Replacement{};
}

Replacement with_activation(Match& match) {
    const Node &root = match.root(), &norm = match.node("norm");
    const TensorType& type = match.graph().type(match.index("norm"));
    auto form = norm.attributes.as<NormAttributes>();
    if (!root.op->traits->expression || root.inputs.size() != 1 || type != match.result() || !form.activation.empty())
        return {};
    form.activation = root.op->traits->expression(root.attributes);
    return match.add_fused(
        {norm.op, Attributes::from(form), norm.inputs, {}, norm.where, norm.label + "+" + root.label});
}

/// Whether `weights` has one value for each row of x, and the rows of a sum are few and fixed.
bool weighs_rows(const TensorType& weights, TensorType x) {
    const Size terms = x.shape[x.rank() - 2], columns = std::exchange(x.shape.back(), 1);
    return x.type == f32 && weights == x && terms.is_constant() && terms.value() > 0 &&
           terms.value() <= WeightedSumAttributes::most_terms && columns.is_constant() && columns.value() > 1;
}

Replacement as_weighted_sum(Match& match) {
    const Rewriter& graph = match.graph();
    const TensorType& x = graph.type(match.index("x"));
    if (match.root().attributes.as<AxisAttributes>().axis != x.rank() - 2 || x != graph.type(match.index("terms")) ||
        !weighs_rows(graph.type(match.index("weights")), x))
        return {};
    Named<WeightedSumAttributes, WeightedSumInputs> fused;
    const bool softmaxed = fused.form.softmaxed = match.has("softmax");
    if (softmaxed && (match.node("softmax").attributes != Attributes::from(SoftmaxAttributes{}) ||
                      match["scores"].shape().back() != x.shape[x.rank() - 2]))
        return {};
    fused.in = {.x = &match.index("x"), .weights = &match.index(softmaxed ? "scores" : "weights")};
    return fused.in_place_of({.op = graph.op("weighted_sum"),
                              .outputs = match.root().outputs,
                              .where = match.root().where,
                              .label = softmaxed ? "softmax+mul+sum" : "mul+sum"});
}

template <class Form, template <class> class Inputs>
Replacement with_addend(Match& match) {
    const Rewriter& graph = match.graph();
    const int value = match.index("inner"), &addend = match.index("addend");
    const Node* inner = graph.absorbable(value);
    if (inner == nullptr || value == addend || graph.type(value).type != f32 || graph.type(addend) != graph.type(value))
        return {};
    Named<Form, Inputs> fused(*inner);
    if (std::exchange(fused.form.added, true)) return {};
    if constexpr (std::same_as<Form, NormAttributes>)
        if (!fused.form.activation.empty()) return {};
    fused.in.addend = &addend;
    return fused.in_place_of({.op = inner->op,
                              .outputs = match.root().outputs,
                              .where = inner->where,
                              .label = inner->label + "+" + match.root().label});
}

/// Of two norms that are added, the later takes the sum. The earlier then need not wait for it.
Replacement norm_with_addend(Match& match) {
    const Rewriter& graph = match.graph();
    const Node* other = graph.absorbable(match.index("addend"));
    if (is_norm(other) && graph.order_of(*other) > graph.order_of(match.node("inner"))) {
        const auto form = other->attributes.as<NormAttributes>();
        if (!form.added && form.activation.empty()) return {};
    }
    return with_addend<NormAttributes, NormInputs>(match);
}

Replacement with_scaled_sum(Match& match) {
    Replacement sum = with_addend<NormAttributes, NormInputs>(match);
    if (!sum.fused || match.result() != match["inner"].tensor_type()) return {};
    auto form = sum.fused->attributes.as<NormAttributes>();
    form.sum_factor = static_cast<float>(match.number("factor"));
    sum.fused->attributes = Attributes::from(form);
    sum.fused->label = match.node("inner").label + "+add+" + match.root().label;
    return sum;
}

}  // namespace

void fuse_norm_affine(Rewriter& graph) {
    rewrite(graph, {{"gain or bias of a norm", "mul/add(norm:rms_norm/layer_norm(...), vector)", with_gain_or_bias},
                    {"gain of a shared norm", "mul(norm:&rms_norm/layer_norm(_), vector)", with_gain_of_its_own}});
}

void fuse_scaled_residuals(Rewriter& graph) {
    rewrite(graph, {{"scaled residual of a norm", "mul(add(inner:rms_norm/layer_norm(...), addend), #factor)",
                     with_scaled_sum}});
}

void fuse_weighted_sums(Rewriter& graph) {
    rewrite(graph,
            {{"weighted sum", "sum(terms:mul(x, weights:{reshape(softmax:softmax(scores)) | _}))", as_weighted_sum}});
}

void fuse_residuals(Rewriter& graph) {
    rewrite(graph, {
                       {"residual of a norm", "add(inner:rms_norm/layer_norm(...), addend)", norm_with_addend},
                       {"activation of a norm", "_(norm:rms_norm/layer_norm(...), ...)", with_activation},
                       {"residual of a weighted sum", "add(inner:weighted_sum(...), addend)",
                        with_addend<WeightedSumAttributes, WeightedSumInputs>},
                   });
}

}  // namespace quern::detail
