#include "ops/src/defs/image/pooling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/src/core/definition.hpp"

namespace quern {
namespace detail {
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
    return apply(op, {x}, Attributes::from(PoolAttributes{windows, kind}), where);
}

}  // namespace

void add_pooling(OpRegistry& registry) {
    for (const int axes : {1, 2}) {
        registry.add({.name = fmt::format("pool_{}d", axes),
                      .infer = [axes](Inference& call) { return infer_pool(call, axes); },
                      .reference = reference_pool,
                      .access = any_strides,
                      .gradient = pool_gradient});
    }
    registry.add(define_pool_gradient());
}

}  // namespace detail

using namespace detail;

Value pool_1d(const Value& x, Pooling kind, int window, const PoolOptions<int>& options, Location where) {
    return apply_pool("pool_1d", x, kind, window, options, where);
}

Value pool_2d(const Value& x, Pooling kind, HeightWidth window, const PoolOptions<HeightWidth>& options,
              Location where) {
    return apply_pool("pool_2d", x, kind, window, options, where);
}

}  // namespace quern
