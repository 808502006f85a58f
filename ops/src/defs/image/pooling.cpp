// Pools, and their gradient.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/image/images.hpp"

namespace quern {

using namespace detail;

namespace {

std::vector<TensorType> infer_pool(Inference& call, int axes) {
    expect_inputs(call, 1);
    const auto pool = call.attributes.as<PoolAttributes>();
    expect_enumerator("kind", pool.kind, Pooling::average_inside);
    TensorType y = call.inputs[0];
    expect_images("x", y, axes);
    expect_per_axis("window", pool.window, axes, 1);
    const Shape counts = count_windows(call, y, pool.window);
    for (int axis = 0; axis < axes; ++axis) {
        // These keep a value of the image in every window.
        if (pool.dilation[axis] != 1) fail<GraphError>("a pool has no dilation");
        if (2 * pool.padding[axis].value() > pool.window[axis].value())
            fail<GraphError>("the padding of {} is more than half of the window of {}", pool.padding[axis].value(),
                             pool.window[axis].value());
        call.require(1, y.shape[axis + 2], fmt::format("the images of {} are empty", y.to_string()));
    }
    std::ranges::copy(counts, y.shape.begin() + 2);
    return {y};
}

void reference_pool(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    const auto pool = attributes.as<PoolAttributes>();
    const HostArray& x = in[0];
    HostArray& y = out[0];
    const Extents window = evaluate(pool.window, {});
    const std::int64_t planes = x.shape[0] * x.shape[1], x_plane = plane_size(x), y_plane = plane_size(y);
    if (pool.kind == Pooling::max) std::ranges::fill(y.values, -std::numeric_limits<double>::infinity());
    std::vector<std::int64_t> inside(y_plane);
    for_each_tap(pool, x.shape, window, y.shape, [&](std::int64_t input, std::int64_t, std::int64_t output) {
        ++inside[output];
        for (std::int64_t plane = 0; plane < planes; ++plane) {
            const double value = x.values[plane * x_plane + input];
            double& result = y.values[plane * y_plane + output];
            if (pool.kind != Pooling::max)
                result += value;
            else if (value > result || std::isnan(value))
                result = value;
        }
    });
    if (pool.kind == Pooling::max) return;
    for (std::int64_t i = 0; i < std::ssize(y.values); ++i)
        y.values[i] /= static_cast<double>(pool.kind == Pooling::average ? count_of(window) : inside[i % y_plane]);
}

template <class PerAxis>
Value apply_pool(std::string_view op, const Value& x, Pooling kind, PerAxis window, const PoolOptions<PerAxis>& options,
                 const Location& where) {
    const WindowAttributes windows{per_axis(options.stride.value_or(window)), per_axis(options.padding),
                                   per_axis(PerAxis(1)), per_axis(window)};
    return apply(op, {x}, PoolAttributes{windows, kind}, where);
}

/// `pool_gradient` takes the result's gradient, and for a maximum also the input and the result.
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

Gradients pool_gradient(const Backward& call) {
    const PoolGradientAttributes pool{call.attributes.as<PoolAttributes>(), call.inputs[0].shape()};
    std::vector inputs{call.gradients[0]};
    if (pool.kind == Pooling::max) inputs.insert(inputs.end(), {call.inputs[0], call.outputs[0]});
    return {apply("pool_gradient", inputs, pool)};
}

}  // namespace

void detail::add_pooling(OpRegistry& registry) {
    for (const int axes : {1, 2}) {
        registry.add({.name = fmt::format("pool_{}d", axes),
                      .infer = [axes](Inference& call) { return infer_pool(call, axes); },
                      .reference = reference_pool,
                      .access = any_strides,
                      .gradient = pool_gradient});
    }
    registry.add({.name = "pool_gradient",
                  .infer = infer_pool_gradient,
                  .reference = reference_pool_gradient,
                  .access = dense_only,
                  .traits = OpTraits{.internal = true}});
}

Value pool_1d(const Value& x, Pooling kind, int window, const PoolOptions<int>& options, Location where) {
    return apply_pool("pool_1d", x, kind, window, options, where);
}

Value pool_2d(const Value& x, Pooling kind, HeightWidth window, const PoolOptions<HeightWidth>& options,
              Location where) {
    return apply_pool("pool_2d", x, kind, window, options, where);
}

}  // namespace quern
