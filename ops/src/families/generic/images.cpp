// Pools, im2col and upscaling for any device, with their gradients.
#include "ops/src/defs/image/images.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/windows.hpp"

namespace quern::detail {
namespace {

std::vector<Launch> dispatch_pool(const Call& call, Workspace& /*workspace*/) {
    const auto pool = call.attributes.as<PoolAttributes>();
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    Windows windows{.groups = x.shape[1], .outers = x.shape[0], .x = Planes::of(x, 1, 1), .y = Planes::of(y, 1, 1)};
    windows.set_axes(pool, x.shape, y.shape, pool.window);
    return {slide_launch(call.device, windows)
                .define("GREATEST", pool.kind == Pooling::max)
                .pass("counts_padding", pool.kind == Pooling::average ? 1 : 0)};
}

std::vector<Launch> dispatch_pool_gradient(const Call& call, Workspace& /*workspace*/) {
    const auto pool = call.attributes.as<PoolAttributes>();
    const Operand &g = call.inputs[0], &dx = call.outputs[0];
    Windows windows;
    windows.set_axes(pool, dx.shape, g.shape, pool.window);
    Launch launch = spread(call.device, "generic/image/pool_gradient.cl", "pool_gradient", dx.count(), 4);
    pass_axes(launch, windows);
    if (pool.kind == Pooling::max) pass_tensor(launch.pass("y", call.inputs[2].address), "x", call.inputs[1]);
    launch.define("GREATEST", pool.kind == Pooling::max).pass("counts_padding", pool.kind == Pooling::average ? 1 : 0);
    return {launch.pass("g", g.address).pass("dx", dx.address)};
}

std::vector<Launch> dispatch_im2col(const Call& call, Workspace& /*workspace*/) {
    constexpr std::int64_t columns = 8;
    const auto attributes = call.attributes.as<WindowAttributes>();
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    Windows windows{.outers = x.shape[0], .channels = x.shape[1], .x = Planes::of(x, 1, 0)};
    windows.y = {y.type, y.address, 0, y.strides[0], 1, y.strides[1], y.strides[2], count_of(y.shape)};
    windows.set_axes(attributes, x.shape, {y.shape[1], y.shape[2]}, attributes.window);
    const Size items = y.shape[0] * y.shape[1] * ceil_div(y.shape[2], columns) * y.shape[3];
    Launch launch = spread(call.device, "generic/image/im2col.cl", "im2col", items, columns);
    pass_windows(launch, windows);
    return {launch.define("COLUMNS", columns)};
}

std::vector<Launch> dispatch_im2col_gradient(const Call& call, Workspace& /*workspace*/) {
    const auto attributes = call.attributes.as<WindowAttributes>();
    const Operand &g = call.inputs[0], &dx = call.outputs[0];
    Windows windows;
    windows.set_axes(attributes, dx.shape, {g.shape[1], g.shape[2]}, attributes.window);
    Launch launch = spread(call.device, "generic/image/im2col_gradient.cl", "im2col_gradient", dx.count(), 8);
    pass_axes(launch, windows);
    return {launch.pass("channels", dx.shape[1]).pass("g", g.address).pass("dx", dx.address)};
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

std::vector<Launch> dispatch_upscale_gradient(const Call& call, Workspace& /*workspace*/) {
    const Operand &g = call.inputs[0], &dx = call.outputs[0];
    return {resampling_launch(call, "upscale_gradient", dx.shape, g.shape).pass("g", g.address).pass("dx", dx.address)};
}

}  // namespace

void add_generic_images(OpRegistry& registry) {
    add_variants(registry, {"pool_1d", "pool_2d"}, {{Family::generic, "slide", dispatch_pool}});
    add_variants(registry, {"pool_gradient"}, {{Family::generic, "gather", dispatch_pool_gradient}});
    add_variants(registry, {"im2col"}, {{Family::generic, "im2col", dispatch_im2col}});
    add_variants(registry, {"im2col_gradient"}, {{Family::generic, "gather", dispatch_im2col_gradient}});
    add_variants(registry, {"upscale"}, {{Family::generic, "upscale", dispatch_upscale}});
    add_variants(registry, {"upscale_gradient"}, {{Family::generic, "gather", dispatch_upscale_gradient}});
}

}  // namespace quern::detail
