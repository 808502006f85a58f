#include <algorithm>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/image/windows.hpp"

namespace quern {
namespace detail {
namespace {

struct UpscaleAttributes : UpscaleOptions {
    Size height, width;
    void fields(auto visit) {
        visit("mode", mode), visit("align_corners", align_corners), visit("height", height), visit("width", width);
    }
};

void check_resampling(Inference& call, const TensorType& x, const TensorType& y) {
    for (const int axis : {2, 3}) {
        expect_short_axis(x.shape[axis]);
        expect_short_axis(y.shape[axis]);
        call.require(0, y.shape[axis], fmt::format("the size {} is negative", y.shape[axis].to_string()));
        call.require(min(y.shape[axis], 1), x.shape[axis], fmt::format("the images of {} are empty", x.to_string()));
    }
}

std::vector<TensorType> infer_upscale(Inference& call) {
    expect_inputs(call, 1);
    const auto attributes = call.attributes.as<UpscaleAttributes>();
    const TensorType& x = call.inputs[0];
    expect_images("x", x, 2);
    expect_enumerator("mode", attributes.mode, Interpolation::bilinear);
    if (attributes.align_corners && attributes.mode != Interpolation::bilinear)
        fail<GraphError>("only bilinear interpolation can align corners");
    const TensorType y{x.type, {x.shape[0], x.shape[1], attributes.height, attributes.width}};
    check_resampling(call, x, y);
    return {y};
}

/// The inputs that make up an output along one axis, each with its weight.
std::vector<std::pair<std::int64_t, double>> upscale_sources(const UpscaleOptions& options, std::int64_t output,
                                                             std::int64_t outputs, std::int64_t size) {
    // PyTorch finds positions in f32, which decides between two pixels that are equally near.
    const std::int64_t corner = options.align_corners ? 1 : 0;
    const float ratio =
        static_cast<float>(size - corner) / static_cast<float>(std::max<std::int64_t>(outputs - corner, 1));
    const auto place = static_cast<float>(output);
    const bool nearest = options.mode == Interpolation::nearest;
    const float source = nearest || options.align_corners ? ratio * place : std::max(ratio * (place + .5F) - .5F, 0.F);
    const std::int64_t low = std::min(static_cast<std::int64_t>(source), size - 1);
    if (nearest) return {{low, 1}};
    const double toward_high = std::min<double>(source - static_cast<float>(low), 1);
    return {{low, 1 - toward_high}, {std::min(low + 1, size - 1), toward_high}};
}

/// Calls `visit(place in x, place in y, weight)` for each source of each output.
template <class Visit>
void for_each_source(const Attributes& attributes, const Extents& x, const Extents& y, Visit visit) {
    const auto options = attributes.as<UpscaleAttributes>();
    const std::int64_t height = y[2], width = y[3], count = count_of(y);
    for (std::int64_t i = 0; i < count; ++i)
        for (const auto& [row, down] : upscale_sources(options, i / width % height, height, x[2]))
            for (const auto& [column, across] : upscale_sources(options, i % width, width, x[3]))
                visit((i / width / height * x[2] + row) * x[3] + column, i, down * across);
}

void reference_upscale(const Attributes& attributes, const std::vector<HostArray>& in, std::vector<HostArray>& out) {
    for_each_source(attributes, in[0].shape, out[0].shape,
                    [&](auto from, auto to, double weight) { out[0].values[to] += weight * in[0].values[from]; });
}

void reference_upscale_gradient(const Attributes& attributes, const std::vector<HostArray>& in,
                                std::vector<HostArray>& out) {
    for_each_source(attributes, out[0].shape, in[0].shape,
                    [&](auto from, auto to, double weight) { out[0].values[from] += weight * in[0].values[to]; });
}

/// A launch with an item for each pixel of the call's result, in a few planes. x and y are the shapes of the upscale.
Launch resampling_launch(const Call& call, const std::string& function, const Shape& x, const Shape& y) {
    // Planes are often a power of two apart, and a CPU's cache holds few such lines at once.
    const std::int64_t planes_each = call.device.kind == DeviceKind::cpu ? 4 : 8;
    const auto options = call.attributes.as<UpscaleAttributes>();
    const Size planes = x[0] * x[1], pixels = call.outputs[0].shape[2] * call.outputs[0].shape[3];
    Launch launch = spread(call.device, "generic/image/" + function + ".cl", function,
                           ceil_div(planes, planes_each) * pixels, planes_each);
    launch.define("PLANES", planes_each).define("BILINEAR", options.mode == Interpolation::bilinear);
    launch.pass("planes", planes).pass("align_corners", options.align_corners ? 1 : 0);
    return launch.pass("size_y", x[2]).pass("size_x", x[3]).pass("outputs_y", y[2]).pass("outputs_x", y[3]);
}

std::vector<Launch> dispatch_upscale(const Call& call, Workspace& /*workspace*/) {
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    Launch launch = resampling_launch(call, "upscale", x.shape, y.shape);
    pass_strided(launch, "x", x, 2);
    pass_tensor(launch, "y", y);
    return {launch.pass("x_row", x.strides[2]).pass("x_column", x.strides[3])};
}

/// The attributes of `upscale_gradient` have the size of the upscale's input.
std::vector<TensorType> infer_upscale_gradient(Inference& call) {
    expect_inputs(call, 1);
    const TensorType& g = call.inputs[0];
    expect_images("the gradient", g, 2);
    expect_type("the gradient", g, {f32, g.shape});
    const auto attributes = call.attributes.as<UpscaleAttributes>();
    const TensorType x{f32, {g.shape[0], g.shape[1], attributes.height, attributes.width}};
    check_resampling(call, x, g);
    return {x};
}

std::vector<Launch> dispatch_upscale_gradient(const Call& call, Workspace& /*workspace*/) {
    const Operand &g = call.inputs[0], &dx = call.outputs[0];
    return {resampling_launch(call, "upscale_gradient", dx.shape, g.shape).pass("g", g.address).pass("dx", dx.address)};
}

Gradients upscale_gradient(const Backward& call) {
    auto attributes = call.attributes.as<UpscaleAttributes>();
    attributes.height = call.inputs[0].size(2), attributes.width = call.inputs[0].size(3);
    return {apply("upscale_gradient", call.gradients, Attributes::from(attributes), Location::current())};
}

}  // namespace

void add_upscale(OpRegistry& registry) {
    registry.add({.name = "upscale",
                  .infer = infer_upscale,
                  .reference = reference_upscale,
                  .variants = {{Family::generic, "upscale", dispatch_upscale}},
                  .access = [](const Attributes&, std::size_t) { return Access::strided; },
                  .gradient = upscale_gradient});
    registry.add({.name = "upscale_gradient",
                  .infer = infer_upscale_gradient,
                  .reference = reference_upscale_gradient,
                  .variants = {{Family::generic, "gather", dispatch_upscale_gradient}},
                  .access = dense_only,
                  .internal = true});
}

}  // namespace detail

Value upscale(const Value& x, const Size& height, const Size& width, const UpscaleOptions& options, Location where) {
    return detail::apply("upscale", {x}, Attributes::from(detail::UpscaleAttributes{options, height, width}), where);
}

}  // namespace quern
