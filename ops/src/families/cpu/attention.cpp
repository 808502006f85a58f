// Attention and rope for CPUs, all in f32. See kernels/cpu/attention/keys.cl.
#include <numeric>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/families/cpu/family.hpp"
#include "ops/src/families/generic/attention/call.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t key_block = 32, row_vectors = 3;

/// What decides the vectors and the local memory of a kernel.
struct Heads {
    const Capabilities& device;
    std::int64_t key_width, value_width;
    /// The heads of q that have the same keys.
    std::int64_t sharing;

    std::int64_t widths() const { return key_width + value_width; }
    std::int64_t lanes() const {
        return device.vector_width >= 16 && std::gcd(key_width, value_width) % 16 == 0 ? 16 : 8;
    }
    /// The sizes of Scratch in kernels/cpu/attention/attention.cl and one_query.cl.
    std::int64_t tile_bytes() const {
        return 4 * (key_block * widths() + row_vectors * lanes() * (widths() + key_block + 3));
    }
    std::int64_t query_bytes() const { return 4 * (key_block * (widths() + 1) + sharing * (widths() + 2 * lanes())); }

    std::string declines(std::int64_t local_bytes) const {
        if (device.kind != DeviceKind::cpu) return "is for CPUs";
        if (std::gcd(key_width, value_width) % 8 != 0) return "needs widths that are multiples of 8";
        return local_bytes > device.local_bytes ? "needs more local memory for heads this wide" : "";
    }

    Launch launch(const std::string& file, const std::string& function, const Size& groups,
                  std::int64_t local_bytes) const {
        return Launch{"cpu/attention/" + file, function, groups, 1, local_bytes}
            .define("LANES", lanes())
            .define("KEY_BLOCK", key_block);
    }
};

Heads heads_of(const Call& call, const Attention& attention) {
    return {call.device, attention.key_width, attention.value_width, attention.heads / attention.key_heads};
}

Heads heads_of(const Call& call, const AttentionStep& step) {
    return {call.device, step.width, step.width, step.heads / step.key_heads};
}

std::string tiles_declines(const Call& call) {
    const Attention attention(call);
    const Heads heads = heads_of(call, attention);
    return attention.masked ? "takes no mask" : heads.declines(heads.tile_bytes());
}

std::vector<Launch> tiles(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const Heads heads = heads_of(call, attention);
    const Size tiles = ceil_div(attention.queries * heads.sharing, row_vectors * heads.lanes());
    Launch launch =
        heads.launch("attention.cl", "attend", attention.batches * attention.key_heads * tiles, heads.tile_bytes());
    attention.pass_operands(launch, call, workspace);
    return {launch.define("ROW_VECTORS", row_vectors)};
}

std::string query_declines(const Call& call) {
    const Attention attention(call);
    if (attention.queries.max() > 1) return "is for one query";
    const Heads heads = heads_of(call, attention);
    return attention.masked ? "takes no mask" : heads.declines(heads.query_bytes());
}

std::vector<Launch> query(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const Heads heads = heads_of(call, attention);
    const Size groups = attention.batches * attention.queries * attention.key_heads;
    Launch launch = heads.launch("query.cl", "attend_query", groups, heads.query_bytes());
    attention.pass_operands(launch, call, workspace);
    launch.traits.to_change().chainable = true;
    return {launch};
}

std::string cpu_step_declines(const Call& call) {
    const AttentionStep step(call);
    const Heads heads = heads_of(call, step);
    for (const Operand* cache : {step.in.key_cache, step.in.value_cache})
        if (!has_aligned_rows(*cache, heads.lanes())) return "needs caches made of aligned vectors";
    return heads.declines(heads.query_bytes());
}

std::vector<Launch> cpu_step(const Call& call, Workspace& workspace) {
    const AttentionStep step(call);
    const Heads heads = heads_of(call, step);
    Launch launch = heads.launch("step.cl", "attention_step", step.key_heads, heads.query_bytes());
    step.pass_operands(launch, call, workspace);
    launch.traits.to_change().chainable = true;
    return {launch};
}

Launch launch_by_tokens(const Capabilities& device, const Operand& x) {
    const std::span shape(x.shape);
    return spread(device, "cpu/attention/rope.cl", "rope", count_of(shape.first(x.rank() - 2)),
                  count_of(shape.last(2)).max());
}

Variant cpu_rope(RopeOp op) {
    Variant variant = rope_variant(Family::cpu, op, launch_by_tokens);
    variant.declines = [op](const Call& call) {
        // A token's rotations lie on the stack.
        const Operand& x = *named_inputs<RopeInputs>(op, call.inputs).x;
        return suits_cpu_runs(call.device, x) && x.shape.back().max() <= 1024 ? ""
                                                                              : "is for a CPU's heads of 32 to 1024";
    };
    return variant;
}

}  // namespace

void add_cpu_attention(OpRegistry& registry) {
    add_variants(
        registry, {"attention"},
        {{Family::cpu, "attention_query", query, query_declines}, {Family::cpu, "attention", tiles, tiles_declines}});
    add_variants(registry, {"attention_step"}, {{Family::cpu, "attention_step", cpu_step, cpu_step_declines}});
    add_variants(registry, {"rope"}, {cpu_rope(RopeOp::turn)});
    add_variants(registry, {"rope_store"}, {cpu_rope(RopeOp::store)});
}

}  // namespace quern::detail
