// Attention for one query, as a link of the persistent kernel. See kernels/nvidia/one_query/.
#include <algorithm>
#include <limits>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {
namespace {

enum class Arithmetic : bool { in_f32, on_tensor_cores };

/// How a group's warps divide a head, as shares.cl explains.
struct QueryTeams {
    QueryTeams(const Attention& attention, Arithmetic arithmetic)
        : on_tensor_cores(arithmetic == Arithmetic::on_tensor_cores),
          pieces(power_of_two_for(std::max<std::int64_t>(attention.key_width / 8, on_tensor_cores ? 8 : 1))),
          slices(on_tensor_cores ? ceil_div(pieces, 16) : 1),
          run_keys(on_tensor_cores ? 8 : nvidia::warp_items / pieces),
          key_bytes(bytes_of(attention.k.type, 8 * pieces)) {}

    std::int64_t count() const { return nvidia::link_items / nvidia::warp_items / slices; }
    std::int64_t local_bytes(std::int64_t heads) const {
        const std::int64_t q_bytes = (on_tensor_cores ? 16 : 32) * pieces + 64;
        const std::int64_t dots_bytes = slices > 1 ? 64 * count() * slices : 0;
        return 2 * key_bytes + heads * (q_bytes + count() * (32 * pieces + 8) + dots_bytes + 4) + 32;
    }

    bool on_tensor_cores;
    /// A head's pieces are padded to a power of two.
    std::int64_t pieces, slices, run_keys, key_bytes;
};

std::string one_query_declines(const Attention& attention, const Call& call, Arithmetic arithmetic) {
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (attention.batches != 1 || attention.queries != 1) return "is for one query";
    const Operand &k = attention.k, &v = attention.v;
    if (!is_float(k.type) || k.type != v.type || attention.key_width != attention.value_width)
        return "needs caches of one float type and width";
    if (!has_aligned_rows(k, 8) || !has_aligned_rows(v, 8)) return "needs aligned rows";
    if (from_end(k.shape, 3).max() > std::numeric_limits<std::int32_t>::max()) return "counts rows in 32 bits";
    if (arithmetic == Arithmetic::in_f32) return attention.key_width <= 256 ? "" : "needs heads of up to 256";
    if (call.precision == Precision::exact) return "rounds q to 16 bits";
    return k.type == f16 && attention.key_width <= 512 ? "" : "needs f16 heads of up to 512";
}

std::string step_declines(const Call& call, Arithmetic arithmetic) {
    const AttentionStep step(call);
    if (auto reason = one_query_declines(step, call, arithmetic); !reason.empty()) return reason;
    if (step.in.key_cache->shape[0].max() > std::numeric_limits<std::int32_t>::max()) return "counts rows in 32 bits";
    if (step.fused.normed && step.in.q_gain->type != step.in.k_gain->type) return "needs gains of one type";
    return step.new_k.type == step.q.type && step.new_v.type == step.q.type ? "" : "needs q, k and v of one type";
}

/// All but the operands.
Launch one_query_launch(const Attention& attention, const Call& call, Workspace& workspace, Arithmetic arithmetic) {
    const QueryTeams teams(attention, arithmetic);
    const Size reach = attention.keys_in_reach();
    // More heads in a group read the cache fewer times, and fewer answer sooner. They must have the same mask.
    const std::int64_t most_heads = attention.mask_is_by_head() ? 1 : teams.on_tensor_cores ? 8 : 4;
    std::vector<std::int64_t> head_counts;
    for (std::int64_t heads = 1; heads <= most_heads; ++heads)
        if (attention.sharing() % heads == 0 && teams.local_bytes(heads) <= nvidia::local_bytes(call.device))
            head_counts.push_back(heads);
    const bool has_spare_units = reach.max() <= 1024 && attention.heads <= call.device.compute_units;
    const std::int64_t group_heads = workspace.choose("heads", head_counts, has_spare_units ? 1 : head_counts.back());
    const std::int64_t keys_at_once = teams.on_tensor_cores                        ? 16 * teams.slices / teams.pieces
                                      : group_heads > 2 || attention.k.type == f32 ? 2
                                                                                   : 4;
    const std::int64_t bundles = attention.heads / group_heads;

    // Joining shares costs about as much as this many keys.
    const std::int64_t split_keys = 2 * keys_at_once * teams.count() * teams.run_keys + 1;
    const std::int64_t most_splits = std::max<std::int64_t>(1, call.device.compute_units / bundles);
    const Size splits = min(reach / split_keys + 1, most_splits);
    Launch launch{"nvidia/one_query/attend.cl", "attend_one_query", splits * bundles, nvidia::link_items,
                  teams.local_bytes(group_heads)};
    launch.traits = LaunchTraits{.chainable = true};
    launch.define("GROUP_HEADS", group_heads).define("SPLIT_KEYS", split_keys).define("MAY_SPLIT", splits.max() > 1);
    launch.define("SLICES", teams.slices).define("SLICE_PIECES", teams.pieces / teams.slices);
    launch.define("KEYS_AT_ONCE", keys_at_once).define("RUN_KEYS", teams.run_keys);
    launch.define("QUERY_TYPE", name_of(teams.on_tensor_cores ? f16 : f32));
    launch.define("KEYS_FILE", teams.on_tensor_cores ? "\"nvidia/one_query/keys_in_f16.cl\""
                                                     : "\"nvidia/one_query/keys_in_f32.cl\"");
    const auto may_change = [&](const Operand* x) { return x != nullptr && !is_settled(workspace, *x); };
    launch.define("NEEDS_INPUTS_FIRST", may_change(attention.extras.lengths) || may_change(attention.extras.pages));
    return launch.pass("parts", workspace.scratch(attention.heads * splits.max() * (attention.key_width + 2) * 4))
        .pass("arrivals", workspace.counters(bundles));
}

Variant step_variant(std::string name, Arithmetic arithmetic) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const AttentionStep step(call);
        Launch launch = one_query_launch(step, call, workspace, arithmetic);
        step.pass_step(launch.define("IS_STEP", 1), call, workspace);
        return std::vector{launch};
    };
    return {Family::nvidia, std::move(name), dispatch,
            [=](const Call& call) { return step_declines(call, arithmetic); }};
}

Variant query_variant(std::string name, Arithmetic arithmetic) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const TurnedAttention attention(call);
        Launch launch = one_query_launch(attention, call, workspace, arithmetic);
        attention.pass_turned(launch.define("IS_STEP", 0).define("NORMED_VALUES", 0), call, workspace);
        return std::vector{launch};
    };
    return {Family::nvidia, std::move(name), dispatch,
            [=](const Call& call) { return one_query_declines(Attention(call), call, arithmetic); }};
}

}  // namespace

void add_nvidia_one_query(OpRegistry& registry) {
    add_variants(
        registry, {"attention_step"},
        {step_variant("mma_step", Arithmetic::on_tensor_cores), step_variant("attention_step", Arithmetic::in_f32)});
    add_variants(
        registry, {"attention", "turned_attention"},
        {query_variant("mma_query", Arithmetic::on_tensor_cores), query_variant("one_query", Arithmetic::in_f32)});
}

}  // namespace quern::detail
