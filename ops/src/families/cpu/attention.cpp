// Attention and rope for CPUs, all in f32. See kernels/cpu/attention/keys.cl.
#include <numeric>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/families/cpu/family.hpp"
#include "ops/src/families/generic/attention/call.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t key_block = 32;

/// The vectors and the local memory of a kernel.
struct CpuAttention {
    std::int64_t lanes, local_bytes;
    /// Of rows of q in a group, where lanes run along those.
    std::int64_t row_vectors = 0;

    std::string declines(const Attention& attention, const Capabilities& device) const {
        if (device.kind != DeviceKind::cpu) return "is for CPUs";
        if (std::gcd(attention.key_width, attention.value_width) % 8 != 0)
            return "needs widths that are multiples of 8";
        return local_bytes > local_room(device) ? "needs more local memory for heads this wide" : "";
    }

    Launch launch(const std::string& file, const std::string& function, const Size& groups) const {
        return Launch{"cpu/attention/" + file, function, groups, 1, local_bytes}
            .define("LANES", lanes)
            .define("KEY_BLOCK", key_block);
    }
};

/// For kernels/cpu/attention/attention.cl, with the size of its Scratch.
CpuAttention for_many_queries(const Attention& attention, const Capabilities& device) {
    const std::int64_t lanes =
        device.vector_width >= 16 && std::min(attention.key_width, attention.value_width) >= 16 ? 16 : 8;
    const std::int64_t widths = attention.key_width + attention.value_width;
    const auto with = [&](std::int64_t vectors) {
        return CpuAttention{lanes, 4 * (key_block * widths + vectors * lanes * (widths + 2 * key_block + 7)), vectors};
    };
    CpuAttention kernel = with(3);
    while (kernel.row_vectors > 1 && kernel.local_bytes > local_room(device)) kernel = with(kernel.row_vectors - 1);
    return kernel;
}

/// The same for one_query.cl.
CpuAttention for_one_query(const Attention& attention, const Capabilities& device) {
    const std::int64_t lanes =
        device.vector_width >= 16 && std::gcd(attention.key_width, attention.value_width) % 16 == 0 ? 16 : 8;
    const std::int64_t widths = attention.key_width + attention.value_width;
    return {lanes, 4 * (key_block * (widths + 1) + attention.value_width +
                        attention.sharing() * (widths + key_block + 2 * lanes))};
}

std::string tiles_declines(const Call& call) {
    const Attention attention(call);
    return for_many_queries(attention, call.device).declines(attention, call.device);
}

std::vector<Launch> tiles(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const CpuAttention kernel = for_many_queries(attention, call.device);
    const Size tiles = ceil_div(attention.queries * attention.sharing(), kernel.row_vectors * kernel.lanes);
    Launch launch = kernel.launch("attention.cl", "attend", attention.batches * attention.key_heads * tiles);
    attention.pass_operands(launch, call, workspace);
    return {launch.define("ROW_VECTORS", kernel.row_vectors)};
}

std::string query_declines(const Call& call) {
    const Attention attention(call);
    if (attention.queries.max() > 1) return "is for one query";
    return for_one_query(attention, call.device).declines(attention, call.device);
}

std::vector<Launch> query(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const Size groups = attention.batches * attention.queries * attention.key_heads;
    Launch launch = for_one_query(attention, call.device).launch("query.cl", "attend_query", groups);
    attention.pass_operands(launch, call, workspace);
    launch.traits.to_change().chainable = true;
    return {launch};
}

std::string cpu_step_declines(const Call& call) {
    const AttentionStep step(call);
    if (step.batches != 1) return "is for one sequence";
    const CpuAttention kernel = for_one_query(step, call.device);
    if (auto reason = kernel.declines(step, call.device); !reason.empty()) return reason;
    for (const Operand* cache : {&step.k, &step.v})
        if (is_float(cache->type) && !has_aligned_rows(*cache, kernel.lanes))
            return "needs caches made of aligned vectors";
    return "";
}

std::vector<Launch> cpu_step(const Call& call, Workspace& workspace) {
    const AttentionStep step(call);
    Launch launch = for_one_query(step, call.device).launch("step.cl", "attention_step", step.key_heads);
    step.pass_step(launch, call, workspace);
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
