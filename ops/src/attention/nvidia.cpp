#include "ops/src/nvidia.hpp"

#include <algorithm>
#include <bit>

#include "ops/src/attention/attention.hpp"
#include "ops/src/dispatch.hpp"

namespace quern::detail {
namespace {

/// Two tiles of keys and values.
std::int64_t ring_bytes(const Attention& attention, std::int64_t tile_keys) {
    return 2 * tile_keys * (attention.key_width + attention.value_width) * 2;
}

/// Wide heads leave fewer registers for scores.
std::int64_t tile_keys_for(const Attention& attention, const Capabilities& device) {
    std::int64_t keys = attention.key_width + attention.value_width > 320 ? 32 : 64;
    while (keys > 16 && ring_bytes(attention, keys) > nvidia::local_bytes(device)) keys /= 2;
    return keys;
}

std::string tiled_declines(const Call& call) {
    const Attention attention(call);
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (call.precision == Precision::exact) return "rounds q to 16 bits";
    if (attention.masked) return "takes no mask";
    for (const Operand* x : {&attention.k, &attention.v}) {
        if (x->type != f16 && !is_quantized(x->type)) return "needs keys and values in f16 or in blocks";
        if (!x->shape.back().is_multiple_of(64) || x->shape.back().value() > 256)
            return "needs heads of 64, 128, 192 or 256";
        if (x->type == f16 && !has_aligned_rows(*x, 8)) return "needs aligned rows";
    }
    if (!has_aligned_rows(attention.q, 2)) return "needs aligned rows";
    return ring_bytes(attention, 16) > nvidia::local_bytes(call.device) ? "needs more local memory" : "";
}

std::vector<Launch> tiled(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const std::int64_t warps = workspace.choose("warps", {4, 8}, 4), tile_keys = tile_keys_for(attention, call.device);
    const Size tiles = ceil_div(attention.queries * (attention.heads / attention.key_heads), 16 * warps);
    Launch launch{"nvidia/attention.cl", "attend", attention.batches * attention.key_heads * tiles,
                  warps * nvidia::warp_items, ring_bytes(attention, tile_keys)};
    attention.pass_operands(launch.define("KEYS", tile_keys), call, workspace);
    return attention.split_keys(launch, call, workspace, call.device.compute_units, 256);
}

std::string step_declines(const Call& call) {
    const AttentionStep step(call);
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (step.normed) return "takes no norm of q and k";
    if (step.cache.type == bf16) return "needs an f16 or f32 cache";
    for (const auto input : {AttentionStep::q, AttentionStep::k, AttentionStep::v})
        if (call.inputs[input].type != f32) return "needs q, k and v in f32";
    const bool fits_warp =
        step.width >= 8 && step.width <= 256 && std::has_single_bit(static_cast<std::uint64_t>(step.width));
    return fits_warp ? "" : "needs a head width that is a power of two from 8 to 256";
}

std::vector<Launch> step(const Call& call, Workspace& workspace) {
    const AttentionStep step(call);
    constexpr std::int64_t warps = nvidia::stage_items / nvidia::warp_items;
    const auto local_bytes = [&](std::int64_t heads) {
        return ((heads + 2 + warps * heads) * step.width + 2 * warps * heads + 4) * 4;
    };
    // More heads in a group read the cache fewer times, and fewer answer sooner.
    std::vector<std::int64_t> head_counts;
    for (std::int64_t heads = 1; heads <= 4; ++heads)
        if (step.heads / step.key_heads % heads == 0 && local_bytes(heads) <= call.device.local_bytes)
            head_counts.push_back(heads);
    const std::int64_t group_heads =
        workspace.choose("heads", head_counts, step.keys_in_reach().max() > 1024 ? head_counts.back() : 1);
    const std::int64_t keys_at_once = group_heads > 2 || step.cache.type == f32 ? 2 : 4,
                       bundles = step.heads / group_heads;

    // Joining shares costs about as much as this many keys.
    const std::int64_t least_keys = 32768 / step.width / (group_heads > 1 ? 2 : 1);
    const std::int64_t most_splits = std::max<std::int64_t>(1, call.device.compute_units / bundles);
    const Size splits = min(step.keys_in_reach() / (least_keys + 1) + 1, most_splits);
    Launch launch{"nvidia/attention_step.cl", "attention_step",         splits * bundles,
                  nvidia::stage_items,        local_bytes(group_heads), true};
    step.pass_operands(launch, call, workspace);
    launch.define("GROUP_HEADS", group_heads).define("KEYS_AT_ONCE", keys_at_once).pass("splits", splits);
    launch.pass("parts", workspace.scratch(step.heads * most_splits * (step.width + 2) * 4))
        .pass("arrivals", workspace.counters(bundles));
    return {launch};
}

}  // namespace

std::vector<Variant> nvidia_attention() { return {{Family::nvidia, "attention", tiled, tiled_declines}}; }
std::vector<Variant> nvidia_attention_steps() { return {{Family::nvidia, "attention_step", step, step_declines}}; }

}  // namespace quern::detail
