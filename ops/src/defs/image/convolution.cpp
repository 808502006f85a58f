// Convolutions, their transposes and the gradient of their weights. All three are sums over the same triples of an
// input, a weight and an output, and differ in which of the three is the result.
#include <algorithm>
#include <array>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/image/images.hpp"
#include "quern/ops/images.hpp"

namespace quern {

using namespace detail;

namespace {

Shape image_axes(const TensorType& x) { return {x.shape.begin() + 2, x.shape.end()}; }

TensorType with_image_axes(Type type, const Size& first, const Size& second, Shape axes) {
    axes.insert(axes.begin(), {first, second});
    return {type, std::move(axes)};
}

/// The first `sizes` positions of x's images.
Value cropped(const Value& x, const Shape& sizes) {
    return block_at(x, Shape(x.rank(), 0), with_image_axes(x.type(), x.size(0), x.size(1), sizes).shape);
}

std::int64_t checked_groups(const Inference& call) {
    const std::int64_t groups = call.attributes.as<WindowAttributes>().groups;
    if (groups < 1) fail<GraphError>("there must be 1 or more groups, not {}", groups);
    return groups;
}

void expect_whole_groups(const TensorType& x, int axis, std::int64_t groups) {
    if (!x.shape[axis].is_multiple_of(groups))
        fail<GraphError>("axis {} of {} does not fall into {} equal groups", axis, x, groups);
}

/// Checks all that a convolution and its transpose have in common, and returns the number of filters.
Size checked_filters(const Inference& call, int axes, bool transposed) {
    if (call.inputs.size() != 3) expect_inputs(call, 2);
    const TensorType &x = call.inputs[0], &w = call.inputs[1];
    expect_images("x", x, axes);
    expect_float("w", w);
    if (w.rank() != x.rank()) fail<GraphError>("w is {}, but must have {} axes", w, x.rank());
    const std::int64_t groups = checked_groups(call);
    expect_whole_groups(w, 0, groups);
    const Size channels = transposed ? w.shape[0] : w.shape[1] * groups;
    Size filters = transposed ? w.shape[1] * groups : w.shape[0];
    if (x.shape[1] != channels)
        fail<GraphError>("x is {}, but w is {}, which{} takes {} channels", x, w,
                         groups == 1 ? "" : fmt::format(" in {} groups", groups), channels);
    if (call.inputs.size() == 3) {
        expect_float("the bias", call.inputs[2]);
        if (call.inputs[2].shape != Shape{filters})
            fail<GraphError>("the bias is {}, but must have one value for each of {} filters", call.inputs[2], filters);
    }
    return filters;
}

std::vector<TensorType> infer_conv(Inference& call, int axes) {
    const Size filters = checked_filters(call, axes, false);
    const TensorType& x = call.inputs[0];
    return {with_image_axes(x.type, x.shape[0], filters, count_windows(call, x, image_axes(call.inputs[1])))};
}

std::vector<TensorType> infer_conv_transpose(Inference& call, int axes) {
    const Size filters = checked_filters(call, axes, true);
    const auto attributes = call.attributes.as<WindowAttributes>();
    const TensorType& x = call.inputs[0];
    const Shape window = image_axes(call.inputs[1]);
    expect_windows(attributes, window, axes);
    expect_per_axis("output padding", attributes.output_padding, axes, 0);
    Shape sizes;
    for (int axis = 0; axis < axes; ++axis) {
        const std::int64_t stride = attributes.stride[axis].value(), dilation = attributes.dilation[axis].value();
        const std::int64_t padding = attributes.padding[axis].value(), extra = attributes.output_padding[axis].value();
        if (extra >= std::max(stride, dilation))
            fail<GraphError>("the output padding of {} must be less than the stride or the dilation", extra);
        const Size uncut = (x.shape[axis + 2] - 1) * stride + (window[axis] - 1) * dilation + 1 + extra;
        expect_short_axis(uncut);
        call.require(1, x.shape[axis + 2], fmt::format("the images of {} are empty", x.to_string()));
        call.require(1, window[axis], "the window is empty");
        call.require(2 * padding + 1, uncut,
                     fmt::format("a padding of {} leaves nothing of {} outputs", padding, uncut.to_string()));
        sizes.push_back(uncut - 2 * padding);
    }
    return {with_image_axes(x.type, x.shape[0], filters, sizes)};
}

std::vector<TensorType> infer_weight_gradient(Inference& call) {
    expect_inputs(call, 2);
    const TensorType &x = call.inputs[0], &gradient = call.inputs[1];
    const int axes = x.rank() == 3 ? 1 : 2;
    expect_images("x", x, axes);
    expect_images("the gradient", gradient, axes);
    const std::int64_t groups = checked_groups(call);
    expect_whole_groups(x, 1, groups);
    expect_whole_groups(gradient, 1, groups);
    const Shape window = call.attributes.as<WindowAttributes>().window, counts = count_windows(call, x, window);
    const std::string mismatch = fmt::format("{} is not a convolution of {}", gradient.to_string(), x.to_string());
    if (gradient.shape[0] != x.shape[0]) throw GraphError(mismatch);
    // A transposed convolution's output padding can add windows that no input has.
    for (int axis = 0; axis < axes; ++axis) call.require(gradient.shape[axis + 2], counts[axis], mismatch);
    return {with_image_axes(f32, gradient.shape[1], x.shape[1] / groups, window)};
}

/// Calls `visit` with the places in x, w and y of each term of y = conv(x, w).
template <class Visit>
void for_each_product(const Attributes& attributes, const HostArray& x, const HostArray& w, const HostArray& y,
                      Visit visit) {
    const auto windows = attributes.as<WindowAttributes>();
    const std::int64_t filters = w.shape[0], channels = w.shape[1], images = x.shape[0], all_channels = x.shape[1];
    const std::int64_t x_plane = plane_size(x), w_plane = plane_size(w), y_plane = plane_size(y);
    for_each_tap(windows, x.shape, w.shape, y.shape, [&](std::int64_t input, std::int64_t tap, std::int64_t output) {
        for (std::int64_t image = 0; image < images; ++image)
            for (std::int64_t filter = 0; filter < filters; ++filter) {
                const std::int64_t first = image * all_channels + filter / (filters / windows.groups) * channels;
                for (std::int64_t channel = 0; channel < channels; ++channel)
                    visit((first + channel) * x_plane + input, (filter * channels + channel) * w_plane + tap,
                          (image * filters + filter) * y_plane + output);
            }
    });
}

void start_from_bias(const HostArrays& inputs, HostArray& y) {
    if (inputs.size() < 3) return;
    const std::int64_t plane = plane_size(y);
    for (std::int64_t i = 0; i < std::ssize(y.values); ++i) y.values[i] = inputs[2].values[i / plane % y.shape[1]];
}

void reference_conv(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    start_from_bias(in, out[0]);
    const double *x = in[0].values.data(), *w = in[1].values.data();
    double* y = out[0].values.data();
    for_each_product(attributes, in[0], in[1], out[0], [=](auto i, auto j, auto k) { y[k] += x[i] * w[j]; });
}

void reference_conv_transpose(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    start_from_bias(in, out[0]);
    const double *x = in[0].values.data(), *w = in[1].values.data();
    double* y = out[0].values.data();
    for_each_product(attributes, out[0], in[1], in[0], [=](auto i, auto j, auto k) { y[i] += x[k] * w[j]; });
}

void reference_weight_gradient(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    const double *x = in[0].values.data(), *y = in[1].values.data();
    double* w = out[0].values.data();
    for_each_product(attributes, in[0], out[0], in[1], [=](auto i, auto j, auto k) { w[j] += x[i] * y[k]; });
}

Windows windows_of_conv(const Call& call) {
    const auto attributes = call.attributes.as<WindowAttributes>();
    const Operand &x = call.inputs[0], &w = call.inputs[1], &y = call.outputs[0];
    Windows windows{attributes.groups, x.shape[0], x.shape[1] / attributes.groups, y.shape[1] / attributes.groups};
    windows.set_axes(attributes, x.shape, y.shape, w.shape);
    windows.x = Planes::of(x, 1, windows.channels);
    windows.y = Planes::of(y, 1, windows.filters);
    windows.w = Planes::of(w, 0, w.shape[0] / attributes.groups);
    if (call.inputs.size() == 3) windows.bias = call.inputs[2];
    return windows;
}

Windows windows_of_conv_transpose(const Call& call) {
    Windows windows = windows_of_conv(call);
    windows.w = windows.w->with_outer_as_channel();
    for (WindowAxis* axis : {&windows.down, &windows.across}) {
        std::swap(axis->stride, axis->phases);
        axis->dilation = -axis->dilation, axis->padding = -axis->padding;
    }
    return windows;
}

/// The gradient of y slides over x as a filter, and the batch is what is summed.
Windows windows_of_weight_gradient(const Call& call) {
    const auto attributes = call.attributes.as<WindowAttributes>();
    const Operand &x = call.inputs[0], &gradient = call.inputs[1], &w = call.outputs[0];
    Windows windows{attributes.groups, w.shape[1], x.shape[0], w.shape[0] / attributes.groups};
    windows.set_axes(attributes, x.shape, w.shape, gradient.shape);
    for (WindowAxis* axis : {&windows.down, &windows.across}) std::swap(axis->stride, axis->dilation);
    windows.x = Planes::of(x, 1, windows.outers).with_outer_as_channel();
    windows.w = Planes::of(gradient, 1, windows.filters).with_outer_as_channel();
    windows.y = Planes::of(w, 0, windows.filters).with_outer_as_channel();
    return windows;
}

Value bias_gradient(const Value& g) {
    Shape per_filter(g.rank() - 1, 1);
    per_filter[0] = g.size(1);
    return reshape(sum_to(g, per_filter), {g.size(1)});
}

/// The gradient of x, whose images have these sizes.
Value conv_input_gradient(const Value& y_gradient, const Value& w, WindowAttributes attributes, const Shape& sizes) {
    // The output padding restores what lies past the last window. If symbols leave that open, it is cut to size later.
    attributes.output_padding.clear();
    for (int axis = 0; axis + 2 < w.rank(); ++axis) {
        const Size &stride = attributes.stride[axis], span = (w.size(axis + 2) - 1) * attributes.dilation[axis] + 1;
        const Size left = sizes[axis] + 2 * attributes.padding[axis] - (y_gradient.size(axis + 2) - 1) * stride - span;
        attributes.output_padding.push_back(left.is_constant() ? left : stride - 1);
    }
    return cropped(apply(fmt::format("conv_transpose_{}d", w.rank() - 2), {y_gradient, w}, attributes), sizes);
}

Value conv_gradient(const Backward& call, std::size_t input) {
    const Value &x = call.inputs[0], &w = call.inputs[1], &g = call.gradients[0];
    const auto attributes = call.attributes.as<WindowAttributes>();
    if (input == 2) return bias_gradient(g);
    if (input == 1) return conv_weight_gradient(x, g, attributes, image_axes(w.tensor_type()), Location::current());
    return conv_input_gradient(g, w, attributes, image_axes(x.tensor_type()));
}

Value conv_transpose_gradient(const Backward& call, std::size_t input) {
    const Value &x = call.inputs[0], &w = call.inputs[1], &g = call.gradients[0];
    if (input == 2) return bias_gradient(g);
    if (input == 1)
        return conv_weight_gradient(g, x, call.attributes.as<WindowAttributes>(), image_axes(w.tensor_type()),
                                    Location::current());
    const Value windows = apply(fmt::format("conv_{}d", x.rank() - 2), {g, w}, call.attributes);
    return cropped(windows, image_axes(x.tensor_type()));
}

OpDefinition as_convolution(OpDefinition op) {
    const DescribeWindows describe = std::ranges::find(convolution_ops, op.name, &ConvolutionOp::name)->describe;
    op.access = [](const Attributes&, std::size_t input) { return input < 2 ? Access::strided : Access::dense; };
    op.flops = [describe](const Call& call) { return 2 * count_of(call.outputs[0].shape) * describe(call).terms(); };
    return op;
}

template <class Options>
Value apply_conv(std::string_view op, std::vector<Value> inputs, const Options& options, const Location& where) {
    WindowAttributes attributes{per_axis(options.stride), per_axis(options.padding), per_axis(options.dilation)};
    if constexpr (requires { options.output_padding; }) attributes.output_padding = per_axis(options.output_padding);
    attributes.groups = options.groups;
    if (options.bias) inputs.push_back(*options.bias);
    return apply(op, std::move(inputs), attributes, where);
}

}  // namespace

Value detail::conv_weight_gradient(const Value& x, const Value& y_gradient, WindowAttributes attributes,
                                   const Shape& window, const Location& where) {
    attributes.window = window;
    return apply("conv_weight_gradient", {x, y_gradient}, std::move(attributes), where);
}

const std::array<ConvolutionOp, 5> detail::convolution_ops{{{"conv_1d", windows_of_conv},
                                                            {"conv_2d", windows_of_conv},
                                                            {"conv_transpose_1d", windows_of_conv_transpose},
                                                            {"conv_transpose_2d", windows_of_conv_transpose},
                                                            {"conv_weight_gradient", windows_of_weight_gradient}}};

void detail::add_convolutions(OpRegistry& registry) {
    for (const int axes : {1, 2}) {
        registry.add(as_convolution({.name = fmt::format("conv_{}d", axes),
                                     .infer = [axes](Inference& call) { return infer_conv(call, axes); },
                                     .reference = reference_conv,
                                     .gradient = for_each_input(conv_gradient)}));
        registry.add(as_convolution({.name = fmt::format("conv_transpose_{}d", axes),
                                     .infer = [axes](Inference& call) { return infer_conv_transpose(call, axes); },
                                     .reference = reference_conv_transpose,
                                     .gradient = for_each_input(conv_transpose_gradient)}));
    }
    registry.add(as_convolution({.name = "conv_weight_gradient",
                                 .infer = infer_weight_gradient,
                                 .reference = reference_weight_gradient,
                                 .traits = OpTraits{.internal = true}}));
}

Value conv_1d(const Value& x, const Value& w, const ConvOptions<int>& options, Location where) {
    return apply_conv("conv_1d", {x, w}, options, where);
}

Value conv_2d(const Value& x, const Value& w, const ConvOptions<HeightWidth>& options, Location where) {
    return apply_conv("conv_2d", {x, w}, options, where);
}

Value conv_transpose_1d(const Value& x, const Value& w, const ConvTransposeOptions<int>& options, Location where) {
    return apply_conv("conv_transpose_1d", {x, w}, options, where);
}

Value conv_transpose_2d(const Value& x, const Value& w, const ConvTransposeOptions<HeightWidth>& options,
                        Location where) {
    return apply_conv("conv_transpose_2d", {x, w}, options, where);
}

}  // namespace quern
