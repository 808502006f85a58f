// Maximum pools for CPUs, on which an item takes a whole plane.
#include <algorithm>
#include <bit>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/image/images.hpp"
#include "ops/src/families/cpu/family.hpp"
#include "ops/src/families/generic/windows.hpp"

namespace quern::detail {
namespace {

std::string max_pool_declines(const Call& call) {
    if (call.device.kind != DeviceKind::cpu) return "is for CPUs";
    return call.attributes.as<PoolAttributes>().kind == Pooling::max ? "" : "is for maxima";
}

std::string halving_declines(const Call& call) {
    if (auto reason = max_pool_declines(call); !reason.empty()) return reason;
    const auto pool = call.attributes.as<PoolAttributes>();
    if (pool.window != Shape{2, 2} || pool.stride != pool.window || pool.padding != Shape{0, 0})
        return "is for 2x2 windows side by side";
    const auto suits = [](const Operand& x) { return x.type == f32 && is_dense(x); };
    return std::ranges::all_of(call.inputs, suits) ? "" : "needs dense f32 images";
}

Launch planes_launch(const Call& call, const std::string& function, const Operand& x, const Operand& y) {
    const auto pool = call.attributes.as<PoolAttributes>();
    Windows windows;
    windows.set_axes(pool, x.shape, y.shape, pool.window);
    Launch launch = spread(call.device, "cpu/" + function + ".cl", function, x.shape[0] * x.shape[1],
                           count_of(std::span(x.shape).subspan(2)).max());
    pass_axes(launch, windows);
    pass_tensor(launch, "x", x);
    return launch.pass("y", y.address);
}

Launch with_halving_lanes(Launch launch, const Operand& y) {
    const auto columns = static_cast<std::uint64_t>(std::clamp<std::int64_t>(y.shape.back().min(), 1, 8));
    const auto lanes = static_cast<std::int64_t>(std::bit_floor(columns));
    return launch.define("LANES", lanes).define("TWICE_LANES", 2 * lanes);
}

Launch pool_gradient_launch(const Call& call, const std::string& function) {
    Launch launch = planes_launch(call, function, call.inputs[1], call.inputs[2]).define("GRADIENT", 1);
    return launch.pass("g", call.inputs[0].address).pass("dx", call.outputs[0].address);
}

std::vector<Launch> halving_pool(const Call& call, Workspace& /*workspace*/) {
    const Operand& y = call.outputs[0];
    return {with_halving_lanes(planes_launch(call, "halving_pool", call.inputs[0], y), y)};
}

std::vector<Launch> halving_pool_gradient(const Call& call, Workspace& /*workspace*/) {
    return {with_halving_lanes(pool_gradient_launch(call, "halving_pool"), call.inputs[2])};
}

std::vector<Launch> max_pool_gradient(const Call& call, Workspace& /*workspace*/) {
    return {pool_gradient_launch(call, "max_pool_gradient")};
}

}  // namespace

void add_cpu_pools(OpRegistry& registry) {
    add_variants(registry, {"pool_2d"}, {{Family::cpu, "halving_pool", halving_pool, halving_declines}});
    add_variants(registry, {"pool_gradient"},
                 {{Family::cpu, "halving_pool", halving_pool_gradient, halving_declines},
                  {Family::cpu, "scatter", max_pool_gradient, max_pool_declines}});
}

}  // namespace quern::detail
