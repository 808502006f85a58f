// One token's work on a KV cache, as one op. It may write to the cache, or only read it.
#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/attention/attention.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

/// As [sequences, heads, width].
struct StepShapes {
    StepShapes(const TensorType& index, const TensorType& of_q, const TensorType& of_k, const TensorType& of_v) {
        const Size sequences = index.count(), width = of_q.shape.back();
        const auto each = [&](const TensorType& x) {
            return count_of(std::span(x.shape).subspan(sequences == 1 ? 0 : 1));
        };
        q = {sequences, each(of_q) / width, width}, k = {sequences, each(of_k) / width, width};
        v = {sequences, k[1], each(of_v) / k[1]};
    }

    /// Of the attention's q or result, which have one query in each sequence.
    Shape with_queries(const Size& width, bool batched) const {
        return batched ? Shape{q[0], 1, q[1], width} : Shape{1, q[1], width};
    }

    Shape q, k, v;
};

std::vector<TensorType> infer_step(Inference& call) {
    const auto step = call.attributes.as<AttentionStepAttributes>();
    const auto in = expect_named_inputs<AttentionStepInputs>(step, call);
    call.require(step.rows, in.key_cache->shape[0], "there are more keys than the cache has rows");
    const StepShapes shapes(*in.index, *in.q, *in.k, *in.v);
    return {*in.key_cache, *in.value_cache, {f32, shapes.with_queries(shapes.v[2], step.batched)}};
}

Value normed_and_turned(Value x, const TurnedAttentionAttributes& form, const Value* gain, const auto& in) {
    if (form.normed) x = rms_norm(x, {.eps = form.eps}) * *gain;
    return form.turned ? apply("rope", {x, *in.position, *in.frequencies}, form.rope) : x;
}

std::vector<Value> decompose_turned(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto turned = attributes.as<TurnedAttentionAttributes>();
    auto in = named_inputs<TurnedAttentionInputs>(turned, inputs);
    const Value q = normed_and_turned(*in.q, turned, in.q_gain, in);
    in.q = &q;
    const AttentionAttributes& form = turned;
    return {apply("attention", listed_inputs<AttentionInputs, Value>(form, in), form)};
}

std::vector<Value> decompose_step(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto step = attributes.as<AttentionStepAttributes>();
    const auto in = named_inputs<AttentionStepInputs>(step, inputs);
    const StepShapes shapes(in.index->tensor_type(), in.q->tensor_type(), in.k->tensor_type(), in.v->tensor_type());
    const auto turned = [&](const Value& x, const Value* gain) { return normed_and_turned(x, step, gain, in); };
    const auto first_rows = [&](const Value& cache, const Shape& row) {
        Shape shape{step.rows, row[1], row[2]};
        if (step.batched && step.page_size == 0) shape.insert(shape.begin(), 1);
        return reshape(slice(cache, 0, 0, step.rows), shape);
    };
    const Value keys = with_rows_set(*in.key_cache, *in.index, turned(*in.k, in.k_gain));
    const Value new_v = step.normed_values ? rms_norm(reshape(*in.v, shapes.v), {.eps = step.eps}) : *in.v;
    const Value values = with_rows_set(*in.value_cache, step.two_indices ? *in.value_index : *in.index, new_v);
    const Value q = reshape(turned(*in.q, in.q_gain), shapes.with_queries(shapes.q[2], step.batched));
    const Value k = first_rows(keys, shapes.k), v = first_rows(values, shapes.v);
    const AttentionAttributes& form = step;
    return {keys, values, apply("attention", listed_inputs(form, AttentionInputs<Value>{in, &q, &k, &v}), form)};
}

Size step_flops(const Call& call) {
    const AttentionShape a = AttentionShape::of_step(call);
    return 2 * a.batches * a.keys_in_reach() * a.heads * (a.key_width + a.value_width);
}

}  // namespace

std::optional<Operand> cache_by_heads(const Operand& cache, const Size& heads, const Size& width) {
    Operand view = dense_operand({cache.type, {cache.shape[0], heads, width}}, cache.address);
    const bool is_view = count_of(std::span(cache.shape).subspan(1)) == heads * width &&
                         OpRegistry::standard()["reshape"].traits->view({}, cache, view);
    return is_view && has_dense_rows(view) ? std::optional(view) : std::nullopt;
}

AttentionShape AttentionShape::of_step(const Call& call) {
    const auto step = call.attributes.as<AttentionStepAttributes>();
    const auto in = named_inputs<AttentionStepInputs>(step, call.inputs);
    const StepShapes shapes(*in.index, *in.q, *in.k, *in.v);
    const auto first_rows = [&](const Operand& cache, const Shape& row) {
        const auto view = cache_by_heads(cache, row[1], row[2]);
        if (!view) fail<GraphError>("{} is no cache for rows of {}", cache.to_string(), TensorType{cache.type, row});
        return block_of(*view, {0, 0, 0}, {step.rows, row[1], row[2]});
    };
    const Operand q = dense_operand({in.q->type, shapes.with_queries(shapes.q[2], shapes.q[0] != 1)}, in.q->address);
    const Operand k = first_rows(*in.key_cache, shapes.k), v = first_rows(*in.value_cache, shapes.v);
    return {step, {in, &q, &k, &v}};
}

OpDefinition define_turned_attention(OpDefinition attention) {
    attention.name = "turned_attention";
    attention.infer = [infer = std::move(attention.infer)](Inference& call) {
        const auto form = call.attributes.as<TurnedAttentionAttributes>();
        call.inputs =
            listed_inputs<AttentionInputs, TensorType>(form, expect_named_inputs<TurnedAttentionInputs>(form, call));
        return infer(call);
    };
    attention.reference = reference_of(decompose_turned);
    attention.gradient = {};
    OpTraits& traits = attention.traits.to_change();
    traits.decomposition = decompose_turned, traits.internal = true;
    return attention;
}

OpDefinition define_attention_step() {
    return {.name = "attention_step",
            .infer = infer_step,
            .reference = reference_of(decompose_step),
            .access = [](const Attributes&, std::size_t input) { return input < 2 ? Access::rows : Access::dense; },
            .updated_inputs = 2,
            .flops = step_flops,
            .traits = OpTraits{.decomposition = decompose_step,
                               .is_idempotent = [](const Attributes&) { return true; },
                               .internal = true}};
}

}  // namespace quern::detail
