// The gradient of a pool's input. The op takes the result's gradient, and for a maximum also the input and the result.
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/image/pooling.hpp"

namespace quern::detail {
namespace {

struct PoolGradientAttributes : PoolAttributes {
    /// Of the pool's input.
    Shape shape{};
    void fields(auto visit) { PoolAttributes::fields(visit), visit("shape", shape); }
};

std::vector<TensorType> infer_pool_gradient(Inference& call) {
    const auto pool = call.attributes.as<PoolGradientAttributes>();
    expect_enumerator("kind", pool.kind, Pooling::average_inside);
    expect_inputs(call, pool.kind == Pooling::max ? 3 : 1);
    const TensorType x{f32, pool.shape};
    expect_images("x", x, x.rank() == 3 ? 1 : 2);
    TensorType y{f32, count_windows(call, x, pool.window)};
    y.shape.insert(y.shape.begin(), {x.shape[0], x.shape[1]});
    expect_type("the gradient", call.inputs[0], y);
    if (pool.kind == Pooling::max) {
        expect_float("x", call.inputs[1]);
        expect_type("x", call.inputs[1], {call.inputs[1].type, x.shape});
        expect_type("the result", call.inputs[2], {call.inputs[1].type, y.shape});
    }
    return {x};
}

void reference_pool_gradient(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    const auto pool = attributes.as<PoolAttributes>();
    const HostArray& g = in[0];
    HostArray& dx = out[0];
    const Extents window = evaluate(pool.window, {});
    const std::int64_t x_plane = plane_size(dx), y_plane = plane_size(g);
    std::vector<std::vector<std::int64_t>> inside(y_plane);
    for_each_tap(pool, dx.shape, window, g.shape,
                 [&](std::int64_t input, std::int64_t, std::int64_t output) { inside[output].push_back(input); });
    for (std::int64_t i = 0; i < std::ssize(g.values); ++i) {
        const auto& taps = inside[i % y_plane];
        for (const std::int64_t tap : taps) {
            const std::int64_t at = i / y_plane * x_plane + tap;
            if (pool.kind != Pooling::max) {
                const std::int64_t count = pool.kind == Pooling::average ? count_of(window) : std::ssize(taps);
                dx.values[at] += g.values[i] / static_cast<double>(count);
            } else if (in[1].values[at] == in[2].values[i] || std::isnan(in[1].values[at])) {
                dx.values[at] += g.values[i];
                break;
            }
        }
    }
}

}  // namespace

Gradients pool_gradient(const Backward& call) {
    const PoolGradientAttributes pool{call.attributes.as<PoolAttributes>(), call.inputs[0].shape()};
    std::vector inputs{call.gradients[0]};
    if (pool.kind == Pooling::max) inputs.insert(inputs.end(), {call.inputs[0], call.outputs[0]});
    return {apply("pool_gradient", inputs, Attributes::from(pool), Location::current())};
}

OpDefinition define_pool_gradient() {
    return {.name = "pool_gradient",
            .infer = infer_pool_gradient,
            .reference = reference_pool_gradient,
            .access = dense_only,
            .internal = true};
}

}  // namespace quern::detail
