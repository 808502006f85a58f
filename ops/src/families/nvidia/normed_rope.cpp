// Rope with the norm of each head before it. See kernels/nvidia/attention/normed_rope.cl.
#include <algorithm>

#include "ops/src/core/inputs.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {
namespace {

/// What a warp keeps in its registers.
constexpr std::int64_t warp_head_values = 512;

Launch launch_by_warps(const Capabilities& device, const Operand& x) {
    const std::int64_t width = x.shape.back().value(), all_heads = rows_of(x.shape).max();
    // Heads share their sines and cosines, unless that would leave the device idle.
    const std::int64_t heads_each =
        all_heads <= 32 * device.compute_units ? 1 : std::min<std::int64_t>(4, warp_head_values / width);
    const Size bundles = ceil_div(x.shape[x.rank() - 2], heads_each);
    const Size items = count_of(std::span(x.shape).first(x.rank() - 2)) * bundles * nvidia::warp_items;
    return spread(device, "nvidia/attention/normed_rope.cl", "normed_rope", items,
                  warp_head_values / nvidia::warp_items)
        .define("HEADS_EACH", heads_each);
}

Variant normed_rope_variant(RopeOp op) {
    Variant variant = rope_variant(Family::nvidia, op, launch_by_warps);
    variant.declines = [op](const Call& call) -> std::string {
        if (auto reason = nvidia::needs_capability(call.device, 70); !reason.empty()) return reason;
        const std::int64_t width = named_inputs<RopeInputs>(op, call.inputs).x->shape.back().value();
        return width >= 32 && width <= warp_head_values ? "" : "is for heads of 32 to 512";
    };
    return variant;
}

}  // namespace

void add_nvidia_normed_ropes(OpRegistry& registry) {
    add_variants(registry, {"normed_rope"}, {normed_rope_variant(RopeOp::normed_turn)});
    add_variants(registry, {"normed_rope_store"}, {normed_rope_variant(RopeOp::normed_store)});
}

}  // namespace quern::detail
