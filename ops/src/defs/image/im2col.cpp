#include "ops/src/core/definition.hpp"
#include "ops/src/defs/image/windows.hpp"

namespace quern {

using namespace detail;

namespace {

TensorType type_of_columns(Inference& call, const TensorType& x) {
    expect_images("x", x, 2);
    const Shape window = call.attributes.as<WindowAttributes>().window, counts = count_windows(call, x, window);
    return {x.type, {x.shape[0], counts[0], counts[1], x.shape[1] * window[0].value() * window[1].value()}};
}

std::vector<TensorType> infer_im2col(Inference& call) { return {type_of_columns(call, only_input(call))}; }

/// Calls `visit(place in x, place in y)` for each value of y = im2col(x) that is not padding.
template <class Visit>
void for_each_copy(const Attributes& attributes, const HostArray& x, const HostArray& y, Visit visit) {
    const auto windows = attributes.as<WindowAttributes>();
    const Extents window = evaluate(windows.window, {}), counts{y.shape[1], y.shape[2]};
    const std::int64_t channels = x.shape[1], x_plane = plane_size(x), rows = count_of(counts), taps = count_of(window);
    for_each_tap(windows, x.shape, window, counts, [&](std::int64_t input, std::int64_t tap, std::int64_t output) {
        for (std::int64_t plane = 0; plane < x.shape[0] * channels; ++plane)
            visit(plane * x_plane + input,
                  ((plane / channels * rows + output) * channels + plane % channels) * taps + tap);
    });
}

void reference_im2col(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    for_each_copy(attributes, in[0], out[0], [&](auto from, auto to) { out[0].values[to] = in[0].values[from]; });
}

struct Im2colGradientAttributes : WindowAttributes {
    /// Of the images.
    Shape shape{};
    void fields(auto visit) { WindowAttributes::fields(visit), visit("shape", shape); }
};

std::vector<TensorType> infer_im2col_gradient(Inference& call) {
    expect_inputs(call, 1);
    const TensorType x{f32, call.attributes.as<Im2colGradientAttributes>().shape};
    expect_type("the gradient", call.inputs[0], type_of_columns(call, x));
    return {x};
}

void reference_im2col_gradient(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    for_each_copy(attributes, out[0], in[0], [&](auto from, auto to) { out[0].values[from] += in[0].values[to]; });
}

Gradients im2col_gradient(const Backward& call) {
    const Im2colGradientAttributes attributes{call.attributes.as<WindowAttributes>(), call.inputs[0].shape()};
    return {apply("im2col_gradient", call.gradients, attributes)};
}

}  // namespace

void detail::add_im2col(OpRegistry& registry) {
    registry.add({.name = "im2col",
                  .infer = infer_im2col,
                  .reference = reference_im2col,
                  .access = any_strides,
                  .gradient = im2col_gradient});
    registry.add({.name = "im2col_gradient",
                  .infer = infer_im2col_gradient,
                  .reference = reference_im2col_gradient,
                  .access = dense_only,
                  .traits = OpTraits{.internal = true}});
}

Value im2col(const Value& x, HeightWidth window, const Im2colOptions& options, Location where) {
    const WindowAttributes attributes{per_axis(options.stride), per_axis(options.padding), per_axis(options.dilation),
                                      per_axis(window)};
    return apply("im2col", {x}, attributes, where);
}

}  // namespace quern
