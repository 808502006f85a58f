#include "graph/src/trials/op_knowledge.hpp"

#include <algorithm>
#include <cmath>

#include "graph/src/trials/strided_input.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/attention/attention.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "quern/ops/views.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

// Odd, so that a kernel which is off by whole tiles or vectors does not land on the same values.
constexpr std::int64_t pattern_tokens = 5, pattern_experts = 9, pattern_key_heads = 3;
constexpr std::int64_t pattern_images = 2;

/// `back` counts from the last axis, which is 1. An operand may lack the axis.
void cut_axis(Operand& operand, int back, std::int64_t length) {
    if (back < 1 || back > operand.rank()) return;
    Size& size = operand.shape[operand.rank() - back];
    size = std::min(size.value(), length);
    operand.strides = dense_strides(operand.shape);
}

bool is_table_of_experts(const ProductAttributes& form, std::size_t input) {
    const bool is_operand = input >= form.first_operand(0) && input < form.first_operand(1);
    return is_operand && form.is_by_expert(static_cast<int>(input - form.first_operand(0)));
}

void cut_product(const ProductAttributes& form, std::vector<Operand>& operands, std::int64_t pattern_rows) {
    const std::size_t first_operand = form.first_operand(0), end = form.first_operand(form.outputs());
    const bool is_batched = !form.routed && operands[form.first_weight()].rank() > 2;
    for (std::size_t i = form.first_weight(); i < first_operand; ++i) {
        cut_axis(operands[i], 2, pattern_rows);
        if (form.routed) cut_axis(operands[i], 3, pattern_experts);
    }
    for (std::size_t i = first_operand; i < end; ++i) {
        cut_axis(operands[i], 1, pattern_rows);
        if (is_table_of_experts(form, i)) cut_axis(operands[i], 3, pattern_experts);
    }
    if (!lies_plainly(operands[0])) return;
    if (form.has_patches()) {
        // Within an image, windows overlap.
        cut_axis(operands[0], 4, pattern_images);
        for (std::size_t i = first_operand; i < end; ++i) cut_axis(operands[i], 4, pattern_images);
        return;
    }

    // The axes of tokens, counted from the result's last. Experts' results have one of choices after them.
    const int result_rank = form.routed ? operands[end].rank() + 1 : operands[0].rank();
    for (int back = form.routed ? 3 : 2; back <= (is_batched ? 2 : result_rank); ++back) {
        cut_axis(operands[0], back - (result_rank - operands[0].rank()), pattern_tokens);
        for (std::size_t i = first_operand; i < end; ++i)
            if (!is_table_of_experts(form, i)) cut_axis(operands[i], back, pattern_tokens);
        if (form.routed) cut_axis(operands[end], back - 1, pattern_tokens);
    }
}

void cut_attention(const AttentionAttributes& form, std::vector<Operand>& operands) {
    const auto in = named_inputs<AttentionInputs>(form, operands);
    const std::int64_t heads = from_end(in.q->shape, 2).value() / from_end(in.k->shape, 2).value() * pattern_key_heads;
    const auto cut = [&](const Operand* operand, int back, std::int64_t length) {
        if (operand != nullptr) cut_axis(operands[operand - operands.data()], back, length);
    };
    cut(in.q, 2, heads), cut(in.k, 2, pattern_key_heads), cut(in.v, 2, pattern_key_heads);
    cut(in.mask, 3, heads), cut(in.slopes, 1, heads), cut(in.sinks, 1, heads);
}

/// The input whose size the scores of an attention follow.
const Operand* query_factor(const std::string& op, const Call& call) {
    const auto form = call.attributes.as<AttentionStepAttributes>();
    const auto factor = [](const auto& in) { return in.q_gain != nullptr ? in.q_gain : in.q; };
    return op == "attention_step" ? factor(named_inputs<AttentionStepInputs>(form, call.inputs))
                                  : factor(named_inputs<TurnedAttentionInputs>(form, call.inputs));
}

}  // namespace

std::optional<ProductAttributes> product_of(const Node& node) {
    if (node.op->name != "mul_mat" && node.op->name != "mul_mat_id") return {};
    return node.attributes.as<ProductAttributes>();
}

AxisRole role_of(const Task& task, std::size_t input, int axis) {
    const std::string& op = task.node.op->name;
    if (const auto product = product_of(task.node); product && input < product->first_operand(0)) {
        if (axis == task.inputs[input].rank() - 1) return AxisRole::columns;
        if (product->routed && input >= product->first_weight() && axis == 0) return AxisRole::experts;
    }
    if (const auto product = product_of(task.node); product && is_table_of_experts(*product, input) && axis == 0)
        return AxisRole::experts;
    if (op == "residual_and_mul_mat" && axis == task.inputs[input].rank() - 1) {
        const auto form = task.node.attributes.as<ProductAttributes>();
        if (input < form.first_operand(0) || input >= form.first_operand(form.outputs())) return AxisRole::columns;
    }
    const bool writes_rows = op == "set_rows" || op.ends_with("rope_store") || op == "attention_step";
    return writes_rows && input < task.node.op->updated_inputs && axis == 0 ? AxisRole::table_rows : AxisRole::other;
}

bool cut_to_pattern(const Node& node, std::vector<Operand>& operands, std::int64_t weight_rows) {
    const auto product = product_of(node);
    const auto repeating = std::span(operands).subspan(product ? product->first_weight() : 0);
    if (!std::ranges::all_of(repeating, lies_plainly)) return false;
    if (product) cut_product(*product, operands, weight_rows);
    if (node.op->name == "attention") cut_attention(node.attributes.as<AttentionAttributes>(), operands);
    return product || node.op->name == "attention";
}

std::optional<DataRange> range_of_input(const Node& node, const Call& call, std::size_t input) {
    const std::string& op = node.op->name;
    if (op == "attention" || op == "turned_attention" || op == "attention_step" || op == "attention_gradient") {
        // Short sequences would leave most of the keys unread.
        const AttentionShape shape = op == "attention_step" ? AttentionShape::of_step(call) : AttentionShape(call);
        const std::int64_t slots = shape.keys.value();
        if (&call.inputs[input] == shape.extras.lengths)
            return DataRange{std::ceil(static_cast<double>(slots) / 2), static_cast<double>(slots + 1)};
        // A model with a large scale has small queries. Large scores would magnify the rounding that is allowed.
        const double excess = std::abs(shape.scale) * std::sqrt(static_cast<double>(shape.key_width));
        if (excess > 1.5 && &call.inputs[input] == query_factor(op, call)) return DataRange{-2 / excess, 2 / excess};
    }
    // A step's number is whole, and the second moment is a sum of squares.
    if (std::ranges::count(update_ops, op) != 0) {
        if (input + 1 == call.inputs.size()) return DataRange{2, 2};
        if (input == 2) return DataRange{0.25, 2};
    }
    return {};
}

std::vector<Value> apply_consistently(Graph& graph, const std::string& op, std::vector<Value> inputs,
                                      const Attributes& attributes, const Location& where) {
    if (op == "sum_rows") inputs[2] = sorting_order(inputs[1]);
    if (op == "mul_mat_id_transposed" || op == "expert_gradients")
        inputs[3] = sorting_order(reshape(inputs[2], {inputs[2].tensor_type().count()}));
    const bool is_flagged = (op == "set_rows" && inputs.size() == 4) || (op == "rope_store" && inputs.size() == 6) ||
                            (op == "normed_rope_store" && inputs.size() == 7);
    if (!is_flagged) return graph.apply(op, inputs, attributes, where);

    // Shape inference does not know of the input that the planner adds.
    const Value flags = apply("superseded", {inputs[1]}, SupersededAttributes{inputs[0].type(), inputs[0].shape()});
    inputs.pop_back();
    std::vector<Value> outputs = graph.apply(op, inputs, attributes, where);
    GraphAccess::data(graph).nodes.back().inputs.push_back(flags.index());
    return outputs;
}

bool is_abrupt(const Attributes& attributes) {
    static const std::vector<std::string> ops = split_words(
        "sign step floor ceil round trunc floor_divide remainder equal not_equal less less_equal greater greater_equal "
        "logical_and logical_or logical_not where div reciprocal pow sqrt rsqrt log log1p exp expm1 sin cos tan atan2 "
        "i8 i16 i32 i64");
    for (const char* name : {"expression", "epilogue"}) {
        const auto entry = attributes.entries.find(name);
        if (entry == attributes.entries.end() || !std::holds_alternative<std::string>(entry->second)) continue;
        const std::vector<std::string> words = split_words(std::get<std::string>(entry->second));
        if (std::ranges::find_first_of(words, ops) != words.end()) return true;
    }
    return false;
}

}  // namespace quern::detail
