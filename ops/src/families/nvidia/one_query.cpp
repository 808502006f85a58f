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
          has_f32_keys(attention.k.type == f32),
          pieces(power_of_two_for(std::max<std::int64_t>(attention.key_width / 8, on_tensor_cores ? 8 : 1))),
          slices(on_tensor_cores ? ceil_div(pieces, 16) : 1),
          run_keys(on_tensor_cores ? 8 : nvidia::warp_items / pieces),
          key_bytes(bytes_of(attention.k.type, 8 * pieces)) {}

    std::int64_t count() const { return nvidia::link_items / nvidia::warp_items / slices; }
    /// As many as the registers hold.
    std::int64_t runs_at_once(std::int64_t heads) const {
        if (on_tensor_cores) return 16 * slices / pieces;
        return heads > 2 || has_f32_keys ? 2 : 4;
    }
    std::int64_t round_keys(std::int64_t heads) const { return runs_at_once(heads) * count() * run_keys; }
    std::int64_t local_bytes(std::int64_t heads) const {
        const std::int64_t q_bytes = (on_tensor_cores ? 16 : 32) * pieces + 64;
        const std::int64_t dots_bytes = slices > 1 ? 64 * count() * slices : 0;
        return 2 * key_bytes + heads * (q_bytes + count() * (32 * pieces + 24) + dots_bytes + 4) + 32;
    }

    bool on_tensor_cores, has_f32_keys;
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

/// A compute unit's time goes by the bytes that it reads. Groups with more heads read the cache fewer times, so more of
/// them can share its keys. But fewer heads answer sooner, so long as one round is enough for each group.
std::int64_t choose_group_heads(const Attention& attention, const QueryTeams& teams, const Capabilities& device,
                                Workspace& workspace) {
    // They must have the same mask.
    const std::int64_t most_heads = attention.mask_is_by_head() ? 1 : teams.on_tensor_cores ? 8 : 4;
    std::vector<std::int64_t> counts;
    for (std::int64_t heads = 1; heads <= most_heads; ++heads)
        if (attention.sharing() % heads == 0 && teams.local_bytes(heads) <= nvidia::local_bytes(device))
            counts.push_back(heads);
    const auto takes_one_round = [&](std::int64_t heads) {
        return attention.keys_in_reach().max() <=
               device.compute_units * heads / attention.heads * teams.round_keys(heads);
    };
    return workspace.choose("heads", counts, *std::find_if(counts.begin(), counts.end() - 1, takes_one_round));
}

/// All but the operands.
Launch one_query_launch(const Attention& attention, const Call& call, Workspace& workspace, Arithmetic arithmetic) {
    const QueryTeams teams(attention, arithmetic);
    const std::int64_t group_heads = choose_group_heads(attention, teams, call.device, workspace);
    const std::int64_t bundles = attention.heads / group_heads, round_keys = teams.round_keys(group_heads);
    // Under a mask, shares take whole rounds in turns.
    const std::int64_t share_keys = attention.masked ? round_keys : round_keys / 2;
    const Size reach = attention.keys_in_reach();
    const Size splits = reach.max() <= round_keys ? 1
                                                  : min(reach / share_keys + 1,
                                                        std::max<std::int64_t>(1, call.device.compute_units / bundles));
    Launch launch{"nvidia/one_query/attend.cl", "attend_one_query", splits * bundles, nvidia::link_items,
                  teams.local_bytes(group_heads)};
    launch.traits = LaunchTraits{.chainable = true, .stores_once = true};
    if (attention.q.type == f32) launch.traits.to_change().watched = {"q"};
    launch.define("WATCHES_HEADS", attention.q.type == f32);
    launch.define("GROUP_HEADS", group_heads).define("SHARE_KEYS", share_keys).define("MOST_SPLITS", splits.max());
    launch.define("SLICES", teams.slices).define("SLICE_PIECES", teams.pieces / teams.slices);
    launch.define("KEYS_AT_ONCE", teams.runs_at_once(group_heads)).define("RUN_KEYS", teams.run_keys);
    launch.define("QUERY_TYPE", name_of(teams.on_tensor_cores ? f16 : f32));
    launch.define("KEYS_FILE", teams.on_tensor_cores ? "\"nvidia/one_query/keys_in_f16.cl\""
                                                     : "\"nvidia/one_query/keys_in_f32.cl\"");
    const auto may_change = [&](const Operand* x) { return x != nullptr && !is_settled(workspace, *x); };
    launch.define("NEEDS_INPUTS_FIRST", may_change(attention.extras.lengths) || may_change(attention.extras.pages));
    if (splits.max() == 1) return launch;

    const std::int64_t chunk_words = 32 * splits.max() + 2 * round_up(splits.max(), 16);
    pass_fault(launch, workspace, "share", "the work-groups that have the keys' shares from {} on gave no answer");
    return launch.pass("parts", workspace.counters(2 * attention.heads * ceil_div(teams.pieces, 4) * chunk_words))
        .pass("tickets", workspace.counters(bundles));
}

Variant step_variant(std::string name, Arithmetic arithmetic) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const AttentionStep step(call);
        Launch launch = one_query_launch(step, call, workspace, arithmetic);
        step.pass_step(launch.define("IS_STEP", 1), call, workspace);
        if (step.q.type == f32) launch.traits.to_change().watched = {"q", "new_k", "new_v"};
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
