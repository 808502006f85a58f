// Attention for any device, all in f32.
#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/attention/attention.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t stream_items = 64;

/// Quantized values pass through local memory, a block for each item or at least one key's.
std::int64_t staged_keys(const Attention& attention, std::int64_t items) {
    return is_quantized(attention.v.type) ? std::max<std::int64_t>(1, items * 32 / attention.value_width) : 0;
}

std::int64_t staged_bytes(const Attention& attention, std::int64_t items) {
    return round_up(staged_keys(attention, items) * attention.value_width / 32 * 36 * 4, 64);
}

std::int64_t stream_bytes(const Attention& attention, std::int64_t items, std::int64_t lanes) {
    return (attention.key_width + 2 * items) * lanes * 4 + staged_bytes(attention, items);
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
    launch.define("STAGED_KEYS", staged_keys(attention, items)).define("STAGED_BYTES", staged_bytes(attention, items));
    launch.define("LANES", lanes)
        .define("KEY_LANES", is_float(attention.k.type) && has_aligned_rows(attention.k, 4) ? 4 : 1);
    return attention.split_keys(launch, call, workspace, 4 * call.device.compute_units, 64);
}

}  // namespace

std::vector<Variant> generic_attention() {
    const auto declines = [](const Call& call) {
        return stream_bytes(Attention(call), stream_items, 1) > call.device.local_bytes
                   ? "needs a head to fit in local memory"
                   : "";
    };
    return {{Family::generic, "attention", stream, declines}};
}

}  // namespace quern::detail
