// The gradients of mul_mat and mul_mat_id, and the ops that only they use.
#include "ops/src/core/gradient.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/product/product.hpp"

namespace quern::detail {
namespace {

void expect_unfused(const Backward& call) {
    if (!call.attributes.as<ProductAttributes>().is_plain()) throw GraphError("a fused product has no gradient");
}

Value as_matrix(const Value& x) { return x.rank() == 2 ? x : reshape(x, {rows_of(x.shape()), x.size(-1)}); }

/// Adds up the neighbouring matrices of a batch that shared one of the operand's.
Value sum_shared_matrices(Value batch, const Value& operand) {
    for (int back = 3; back <= operand.rank(); ++back) {
        const Size& own = operand.size(-back);
        if (own != batch.size(-back) && own != 1)
            batch = sum_copies(batch, batch.rank() - back, own, batch.size(-back) / own, 1);
    }
    return batch;
}

struct ExpertCount {
    Size experts{};
    void fields(auto visit) { visit("experts", experts); }
};

template <class Sizes>
Sizes with_last_two_swapped(Sizes sizes) {
    if (sizes.size() >= 2) std::swap(sizes[sizes.size() - 2], sizes.back());
    return sizes;
}

/// `mul_mat_transposed` is g·w, where `mul_mat` gives x·wᵀ, and reads w as it lies, without expanding it. Its routed
/// form has a row for each choice, and takes the order that sorts the flattened ids. Both are the forward ops on a
/// transposed w, which is how they are checked and what their references do.
Attributes as_forward(bool routed) { return Attributes::from(ProductAttributes{.routed = routed}); }

TensorType forward_type(std::vector<TensorType> inputs) {
    const Attributes attributes = as_forward(inputs.size() > 2);
    Inference forward{attributes, std::move(inputs)};
    return OpRegistry::standard()["mul_mat"].infer(forward)[0];
}

std::vector<TensorType> infer_transposed(Inference& call, bool routed) {
    expect_inputs(call, routed ? 4 : 2);
    const TensorType &g = call.inputs[0], &w = call.inputs[1];
    std::vector<TensorType> inputs{g, {w.type, with_last_two_swapped(w.shape)}};
    if (routed) {
        inputs.push_back(call.inputs[2]);
        expect_type("the order", call.inputs[3], {i32, {call.inputs[2].count()}});
    }
    const TensorType y = forward_type(inputs);
    Shape unbroadcast = y.shape;
    unbroadcast.back() = g.shape.back();
    expect_type("the gradient", g, {f32, unbroadcast});
    return {y};
}

void reference_transposed(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    const HostArray& w = inputs[1];
    const std::int64_t columns = w.shape.back(), rows = w.shape[w.shape.size() - 2];
    HostArrays operands{inputs[0], {w.type, with_last_two_swapped(w.shape), w.values}};
    for (std::int64_t i = 0; i < std::ssize(w.values); ++i)
        operands[1].values[(i / columns / rows * columns + i % columns) * rows + i / columns % rows] = w.values[i];
    if (inputs.size() > 2) operands.push_back(inputs[2]);
    OpRegistry::standard()["mul_mat"].reference(as_forward(inputs.size() > 2), operands, outputs);
}

/// The gradient of `mul_mat_id`'s weight.
std::vector<TensorType> infer_expert_gradients(Inference& call) {
    expect_inputs(call, 4);
    const TensorType &g = call.inputs[0], &x = call.inputs[1], &ids = call.inputs[2];
    expect_float("the gradient", g, 1);
    expect_float("x", x, 1);
    const TensorType w{f32, {call.attributes.as<ExpertCount>().experts, g.shape.back(), x.shape.back()}};
    expect_type("the gradient", g, forward_type({x, w, ids}));
    expect_type("the order", call.inputs[3], {i32, {ids.count()}});
    return {w};
}

void reference_expert_gradients(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    const HostArray &g = inputs[0], &x = inputs[1], &ids = inputs[2];
    HostArray& w = outputs[0];
    const std::int64_t rows = w.shape[1], columns = w.shape[2], choices = std::ssize(ids.values);
    for (std::int64_t choice = 0; choice < choices; ++choice) {
        const auto expert = static_cast<std::int64_t>(ids.values[choice]);
        if (expert < 0 || expert >= w.shape[0])
            fail<ArgumentError>("the id {} is not one of the experts of {}", expert, describe(w.type, w.shape));
        const std::int64_t source = std::ssize(x.values) == choices * columns ? choice : choice / ids.shape.back();
        for (std::int64_t i = 0; i < rows * columns; ++i)
            w.values[expert * rows * columns + i] +=
                g.values[choice * rows + i / columns] * x.values[source * columns + i % columns];
    }
}

bool is_second(const Attributes& /*attributes*/, std::size_t input) { return input == 1; }

Size sum_flops(const Call& call) { return 2 * call.inputs[0].count() * call.outputs[0].shape.back(); }

}  // namespace

void add_product_gradients(OpRegistry& registry) {
    for (const bool routed : {false, true})
        registry.add({.name = routed ? "mul_mat_id_transposed" : "mul_mat_transposed",
                      .infer = [routed](Inference& call) { return infer_transposed(call, routed); },
                      .reference = reference_transposed,
                      .access = dense_only,
                      .flops = sum_flops,
                      .traits = OpTraits{.reads_tiles = is_second, .tiled_rank = routed ? 3 : 2, .internal = true}});
    registry.add({.name = "expert_gradients",
                  .infer = infer_expert_gradients,
                  .reference = reference_expert_gradients,
                  .access = dense_only,
                  .flops = sum_flops,
                  .traits = OpTraits{.internal = true}});
}

Value mul_mat_gradient(const Backward& call, std::size_t input) {
    const Value &x = call.inputs[0], &w = call.inputs[1], &g = call.gradients[0];
    expect_unfused(call);
    // A frozen weight may be quantized, and lie in tiles.
    if (input == 0)
        return sum_shared_matrices(
            call.wanted[1] && is_float(w.type()) ? mul_mat(g, transpose(w)) : apply("mul_mat_transposed", {g, w}), x);
    return w.rank() == 2 ? out_prod(as_matrix(g), as_matrix(x)) : sum_shared_matrices(out_prod(g, x), w);
}

Gradients mul_mat_id_gradient(const Backward& call) {
    expect_unfused(call);
    const Value &x = call.inputs[0], &w = call.inputs[1], &ids = call.inputs[2], &g = call.gradients[0];
    const Value order = sorting_order(reshape(ids, {ids.tensor_type().count()}));
    Gradients parts(2);
    if (call.wanted[0]) {
        const Value of_choices = apply("mul_mat_id_transposed", {g, w, ids, order});
        parts[0] = x.rank() == ids.rank() ? sum(of_choices, {.axis = -2}) : of_choices;
    }
    if (call.wanted[1]) parts[1] = apply("expert_gradients", {g, x, ids, order}, ExpertCount{w.size(0)});
    return parts;
}

}  // namespace quern::detail
