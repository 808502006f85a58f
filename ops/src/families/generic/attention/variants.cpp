// Attention and rope for any device, all in f32.
#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/generic/family.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t stream_items = 64;

/// Quantized values pass through local memory, a block for each item or at least one key's.
std::int64_t held_keys(const Attention& attention, std::int64_t items) {
    return is_quantized(attention.v.type) ? std::max<std::int64_t>(1, items * 32 / attention.value_width) : 0;
}

std::int64_t held_bytes(const Attention& attention, std::int64_t items) {
    return round_up(held_keys(attention, items) * attention.value_width / 32 * 36 * 4, 64);
}

std::int64_t stream_bytes(const Attention& attention, std::int64_t items, std::int64_t lanes) {
    return (attention.key_width + 2 * items) * lanes * 4 + held_bytes(attention, items);
}

std::vector<Launch> stream(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const std::int64_t items = group_size_for(call.device, stream_items);
    const auto local_bytes = [&](std::int64_t lanes) { return stream_bytes(attention, items, lanes); };
    const Size rows = attention.queries * (attention.heads / attention.key_heads);
    std::int64_t lanes = 8;
    while (lanes > 1 && (lanes / 2 >= rows.max() || local_bytes(lanes) > call.device.local_bytes)) lanes /= 2;
    const Size tiles = attention.batches * attention.key_heads * ceil_div(rows, lanes);

    Launch launch{"generic/attention/stream.cl", "attend", tiles, items, local_bytes(lanes)};
    attention.pass_operands(launch, call, workspace);
    launch.define("HELD_KEYS", held_keys(attention, items)).define("HELD_BYTES", held_bytes(attention, items));
    launch.define("LANES", lanes)
        .define("KEY_LANES", is_float(attention.k.type) && has_aligned_rows(attention.k, 4) ? 4 : 1);
    return share_keys(launch, call, workspace, attention.keys_in_reach(), 4 * call.device.compute_units, 64);
}

Launch launch_by_pairs(const Capabilities& device, const Operand& x) {
    const std::int64_t width = x.shape.back().value();
    // An item turns one pair in several heads, which share its sine and cosine.
    const std::int64_t heads_each = device.kind == DeviceKind::cpu ? 64 : 4;
    const Size bundles = ceil_div(x.shape[x.rank() - 2], heads_each);
    const Size items = count_of(std::span(x.shape).first(x.rank() - 2)) * bundles * (width / 2);
    return spread(device, "generic/attention/rope.cl", "rope", items, 2 * heads_each).define("HEADS_EACH", heads_each);
}

}  // namespace

void add_generic_attention(OpRegistry& registry) {
    const auto declines = [](const Call& call) {
        return stream_bytes(Attention(call), stream_items, 1) > call.device.local_bytes
                   ? "needs a head to fit in local memory"
                   : "";
    };
    add_variants(registry, {"attention"}, {{Family::generic, "attention", stream, declines}});
    add_variants(registry, {"rope"}, {rope_variant(Family::generic, RopeOp::turn, launch_by_pairs)});
    add_variants(registry, {"rope_store"}, {rope_variant(Family::generic, RopeOp::store, launch_by_pairs)});
}

}  // namespace quern::detail
