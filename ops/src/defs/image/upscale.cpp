#include <algorithm>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/image/images.hpp"

namespace quern {

using namespace detail;

namespace {

void check_resampling(Inference& call, const TensorType& x, const TensorType& y) {
    for (const int axis : {2, 3}) {
        expect_short_axis(x.shape[axis]);
        expect_short_axis(y.shape[axis]);
        call.require(0, y.shape[axis], fmt::format("the size {} is negative", y.shape[axis].to_string()));
        call.require(min(y.shape[axis], 1), x.shape[axis], fmt::format("the images of {} are empty", x.to_string()));
    }
}

std::vector<TensorType> infer_upscale(Inference& call) {
    const auto attributes = call.attributes.as<UpscaleAttributes>();
    const TensorType& x = only_input(call);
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

void reference_upscale(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    for_each_source(attributes, in[0].shape, out[0].shape,
                    [&](auto from, auto to, double weight) { out[0].values[to] += weight * in[0].values[from]; });
}

void reference_upscale_gradient(const Attributes& attributes, const HostArrays& in, HostArrays& out) {
    for_each_source(attributes, out[0].shape, in[0].shape,
                    [&](auto from, auto to, double weight) { out[0].values[from] += weight * in[0].values[to]; });
}

/// The attributes of `upscale_gradient` have the size of the upscale's input.
std::vector<TensorType> infer_upscale_gradient(Inference& call) {
    const TensorType& g = only_input(call);
    expect_images("the gradient", g, 2);
    expect_type("the gradient", g, {f32, g.shape});
    const auto attributes = call.attributes.as<UpscaleAttributes>();
    const TensorType x{f32, {g.shape[0], g.shape[1], attributes.height, attributes.width}};
    check_resampling(call, x, g);
    return {x};
}

Gradients upscale_gradient(const Backward& call) {
    auto attributes = call.attributes.as<UpscaleAttributes>();
    attributes.height = call.inputs[0].size(2), attributes.width = call.inputs[0].size(3);
    return {apply("upscale_gradient", call.gradients, attributes)};
}

}  // namespace

void detail::add_upscale(OpRegistry& registry) {
    registry.add({.name = "upscale",
                  .infer = infer_upscale,
                  .reference = reference_upscale,
                  .access = any_strides,
                  .gradient = upscale_gradient});
    registry.add({.name = "upscale_gradient",
                  .infer = infer_upscale_gradient,
                  .reference = reference_upscale_gradient,
                  .access = dense_only,
                  .traits = OpTraits{.internal = true}});
}

Value upscale(const Value& x, const Size& height, const Size& width, const UpscaleOptions& options, Location where) {
    return apply("upscale", {x}, UpscaleAttributes{options, height, width}, where);
}

}  // namespace quern
