#include <algorithm>
#include <bit>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/nvidia/family.hpp"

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

/// The rows of q that share a head of keys.
Size shared_rows(const Attention& attention) { return attention.queries * (attention.heads / attention.key_heads); }

std::vector<Launch> tiled_launches(Launch launch, const Call& call, Workspace& workspace, std::int64_t tile_keys) {
    const Attention attention(call);
    launch.local_bytes = ring_bytes(attention, tile_keys);
    attention.pass_operands(launch.define("KEYS", tile_keys), call, workspace);
    return share_keys(launch, call, workspace, attention.keys_in_reach(), call.device.compute_units, 256);
}

std::vector<Launch> tiled(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const std::int64_t warps = workspace.choose("warps", {4, 8}, 4);
    const Size tiles = ceil_div(shared_rows(attention), 16 * warps);
    Launch launch{"nvidia/attention/attention.cl", "attend", attention.batches * attention.key_heads * tiles,
                  warps * nvidia::warp_items};
    return tiled_launches(launch.define("ROW_WARPS", 1), call, workspace, tile_keys_for(attention, call.device));
}

std::string link_declines(const Call& call) {
    if (auto reason = tiled_declines(call); !reason.empty()) return reason;
    const Attention attention(call);
    const Size rows = shared_rows(attention), key_heads = attention.batches * attention.key_heads;
    if (rows.min() < 1 || rows.max() > 128 || key_heads.min() < 1 || key_heads.max() > call.device.compute_units)
        return "is for a few tokens";
    const bool fits_registers = attention.k.type == f16 && attention.v.type == f16 &&
                                std::max(attention.key_width, attention.value_width) <= 128;
    return fits_registers ? "" : "needs f16 heads of at most 128";
}

/// The same kernel in the shape of a persistent kernel's link.
std::vector<Launch> tiled_link(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const Size rows = shared_rows(attention), key_heads = attention.batches * attention.key_heads;
    Launch launch{"nvidia/attention/attention.cl", "attend", key_heads, nvidia::link_items};
    launch.traits = LaunchTraits{.chainable = true};
    std::vector<Launch> launches = tiled_launches(launch.define("ROW_WARPS", 2), call, workspace, 32);

    // The rows spread over the compute units that the splits of the keys leave.
    Launch& link = launches.front();
    const Size shares = Size(call.device.compute_units / key_heads.max()) / std::get<Size>(link.arguments.at("splits"));
    const Size group_rows = ((ceil_div(rows.max(), 16) - 1) / shares + 1) * 16;
    link.pass("group_rows", group_rows);
    link.groups = min(link.groups * ((rows - 1) / group_rows + 1), call.device.compute_units);
    return launches;
}

std::string step_declines(const Call& call) {
    const AttentionStep step(call);
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (step.normed) return "takes no norm of q and k";
    if (step.cache.type == bf16) return "needs an f16 or f32 cache";
    for (const Operand* input : {step.in.q, step.in.k, step.in.v})
        if (input->type != f32) return "needs q, k and v in f32";
    const bool fits_warp =
        step.width >= 8 && step.width <= 256 && std::has_single_bit(static_cast<std::uint64_t>(step.width));
    return fits_warp ? "" : "needs a head width that is a power of two from 8 to 256";
}

std::string tensor_step_declines(const Call& call) {
    if (auto reason = step_declines(call); !reason.empty()) return reason;
    const AttentionStep step(call);
    if (call.precision == Precision::exact) return "rounds q to 16 bits";
    return step.cache.type == f16 && (step.width == 64 || step.width == 128) ? "" : "needs f16 heads of 64 or 128";
}

std::vector<Launch> step(const Call& call, Workspace& workspace, bool on_tensor_cores) {
    const AttentionStep step(call);
    constexpr std::int64_t warps = nvidia::link_items / nvidia::warp_items;
    const auto local_bytes = [&](std::int64_t heads) {
        return ((heads + 2 + warps * heads) * step.width + 2 * warps * heads + 4) * 4;
    };
    // More heads in a group read the cache fewer times, and fewer answer sooner.
    std::vector<std::int64_t> head_counts;
    for (std::int64_t heads = 1; heads <= (on_tensor_cores ? 8 : 4); ++heads)
        if (step.heads / step.key_heads % heads == 0 && local_bytes(heads) <= nvidia::local_bytes(call.device))
            head_counts.push_back(heads);
    const std::int64_t group_heads =
        workspace.choose("heads", head_counts, step.keys_in_reach().max() > 1024 ? head_counts.back() : 1);
    const std::int64_t keys_at_once = on_tensor_cores                             ? 128 / step.width
                                      : group_heads > 2 || step.cache.type == f32 ? 2
                                                                                  : 4;
    const std::int64_t bundles = step.heads / group_heads;

    // Joining shares costs about as much as this many keys.
    const std::int64_t least_keys = 32768 / step.width / (group_heads > 1 ? 2 : 1);
    const std::int64_t most_splits = std::max<std::int64_t>(1, call.device.compute_units / bundles);
    const Size splits = min(step.keys_in_reach() / (least_keys + 1) + 1, most_splits);
    Launch launch{"nvidia/attention/step.cl", "attention_step", splits * bundles, nvidia::link_items,
                  local_bytes(group_heads)};
    launch.traits = LaunchTraits{.chainable = true};
    step.pass_operands(launch, call, workspace);
    launch.define("GROUP_HEADS", group_heads).define("KEYS_AT_ONCE", keys_at_once).pass("splits", splits);
    launch.define("KEYS_FILE",
                  on_tensor_cores ? "\"nvidia/attention/keys_in_f16.cl\"" : "\"nvidia/attention/keys_in_f32.cl\"");
    launch.pass("parts", workspace.scratch(step.heads * most_splits * (step.width + 2) * 4))
        .pass("arrivals", workspace.counters(bundles));
    return {launch};
}

}  // namespace

void add_nvidia_attention(OpRegistry& registry) {
    add_variants(registry, {"attention"},
                 {{Family::nvidia, "few_queries", tiled_link, link_declines},
                  {Family::nvidia, "attention", tiled, tiled_declines}});
    add_variants(
        registry, {"attention_step"},
        {{Family::nvidia, "mma_step",
          [](const Call& call, Workspace& workspace) { return step(call, workspace, true); }, tensor_step_declines},
         {Family::nvidia, "attention_step",
          [](const Call& call, Workspace& workspace) { return step(call, workspace, false); }, step_declines}});
}

}  // namespace quern::detail
