#include "ops/src/defs/product/transposed.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/defs/product/product.hpp"

namespace quern::detail {
namespace {

struct ExpertCount {
    Size experts{};
    void fields(auto visit) { visit("experts", experts); }
};

template <class Sizes>
Sizes with_last_two_swapped(Sizes sizes) {
    if (sizes.size() >= 2) std::swap(sizes[sizes.size() - 2], sizes.back());
    return sizes;
}

/// These ops are the forward ones on a transposed w, which is how they are checked and what their references do.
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

Access transposed_access(const Attributes& /*attributes*/, std::size_t input) {
    return input == 1 ? Access::any_layout : Access::dense;
}

Size sum_flops(const Call& call) { return 2 * call.inputs[0].count() * call.outputs[0].shape.back(); }

}  // namespace

Value mul_mat_transposed(const Value& g, const Value& w) {
    return apply("mul_mat_transposed", {g, w}, {}, Location::current());
}

Value mul_mat_id_transposed(const Value& g, const Value& w, const Value& ids, const Value& order) {
    return apply("mul_mat_id_transposed", {g, w, ids, order}, {}, Location::current());
}

Value expert_gradients(const Value& g, const Value& x, const Value& ids, const Value& order, const Size& experts) {
    return apply("expert_gradients", {g, x, ids, order}, Attributes::from(ExpertCount{experts}), Location::current());
}

void add_transposed_products(OpRegistry& registry) {
    set_traits(registry, "mul_mat_id_transposed", {.tiled_rank = 3});
    for (const bool routed : {false, true})
        registry.add({.name = routed ? "mul_mat_id_transposed" : "mul_mat_transposed",
                      .infer = [routed](Inference& call) { return infer_transposed(call, routed); },
                      .reference = reference_transposed,
                      .access = transposed_access,
                      .flops = sum_flops,
                      .internal = true});
    registry.add({.name = "expert_gradients",
                  .infer = infer_expert_gradients,
                  .reference = reference_expert_gradients,
                  .access = dense_only,
                  .flops = sum_flops,
                  .internal = true});
}

}  // namespace quern::detail
