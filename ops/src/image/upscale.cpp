#include <algorithm>

#include "ops/src/definition.hpp"
#include "ops/src/dispatch.hpp"
#include "ops/src/image/windows.hpp"

namespace quern {
namespace detail {
namespace {

struct UpscaleAttributes : UpscaleOptions {
    Size height, width;
    void fields(auto visit) {
        visit("mode", mode), visit("align_corners", align_corners), visit("height", height), visit("width", width);
    }
};

std::vector<TensorType> infer_upscale(Inference& call) {
    expect_inputs(call, 1);
    const auto attributes = call.attributes.as<UpscaleAttributes>();
    const TensorType& x = call.inputs[0];
    expect_images("x", x, 2);
    expect_enumerator("mode", attributes.mode, Interpolation::bilinear);
    if (attributes.align_corners && attributes.mode != Interpolation::bilinear)
        fail<GraphError>("only bilinear interpolation can align corners");
    const TensorType y{x.type, {x.shape[0], x.shape[1], attributes.height, attributes.width}};
    for (const int axis : {2, 3}) {
        expect_short_axis(x.shape[axis]);
        expect_short_axis(y.shape[axis]);
        call.require(0, y.shape[axis], fmt::format("the size {} is negative", y.shape[axis].to_string()));
        call.require(min(y.shape[axis], 1), x.shape[axis], fmt::format("the images of {} are empty", x.to_string()));
    }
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

void reference_upscale(const Attributes& attributes, const std::vector<HostArray>& in, std::vector<HostArray>& out) {
    const auto options = attributes.as<UpscaleAttributes>();
    const HostArray& x = in[0];
    HostArray& y = out[0];
    const std::int64_t height = y.shape[2], width = y.shape[3];
    for (std::int64_t i = 0; i < std::ssize(y.values); ++i)
        for (const auto& [row, down] : upscale_sources(options, i / width % height, height, x.shape[2]))
            for (const auto& [column, across] : upscale_sources(options, i % width, width, x.shape[3]))
                y.values[i] += down * across * x.values[(i / width / height * x.shape[2] + row) * x.shape[3] + column];
}

std::vector<Launch> dispatch_upscale(const Call& call, Workspace& /*workspace*/) {
    // Planes are often a power of two apart, and a CPU's cache holds few such lines at once.
    const std::int64_t planes_each = call.device.kind == DeviceKind::cpu ? 4 : 8;
    const auto options = call.attributes.as<UpscaleAttributes>();
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    const Size planes = x.shape[0] * x.shape[1];
    Launch launch = spread(call.device, "image/upscale.cl", "upscale",
                           ceil_div(planes, planes_each) * y.shape[2] * y.shape[3], planes_each);
    pass_strided(launch, "x", x, 2);
    pass_tensor(launch, "y", y);
    launch.define("PLANES", planes_each).define("BILINEAR", options.mode == Interpolation::bilinear);
    launch.pass("planes", planes).pass("align_corners", options.align_corners ? 1 : 0);
    launch.pass("size_y", x.shape[2]).pass("size_x", x.shape[3]);
    launch.pass("outputs_y", y.shape[2]).pass("outputs_x", y.shape[3]);
    return {launch.pass("x_row", x.strides[2]).pass("x_column", x.strides[3])};
}

}  // namespace

void add_upscale(OpRegistry& registry) {
    registry.add({.name = "upscale",
                  .infer = infer_upscale,
                  .reference = reference_upscale,
                  .variants = {{Family::generic, "upscale", dispatch_upscale}},
                  .access = [](const Attributes&, std::size_t) { return Access::strided; }});
}

}  // namespace detail

Value upscale(const Value& x, const Size& height, const Size& width, UpscaleOptions options, Location where) {
    return detail::apply("upscale", {x}, Attributes::from(detail::UpscaleAttributes{options, height, width}), where);
}

}  // namespace quern
