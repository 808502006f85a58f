// Attention of one query for each of many sequences. See kernels/nvidia/sequences/.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/nvidia/family.hpp"
#include "ops/src/families/nvidia/rounded_rows.hpp"

namespace quern::detail {
namespace {

/// How the warps of a device divide a call, as runs.cl explains.
struct SequenceTeams {
    static constexpr std::int64_t group_warps = nvidia::link_items / nvidia::warp_items;
    /// Of a step, whose table of them must fit local memory.
    static constexpr std::int64_t most_writes = 1024;

    SequenceTeams(const Attention& of, const Capabilities& device)
        : attention(of), slice_width(of.value_width > 64 ? 128 : 64), warps(device.compute_units * group_warps) {
        // The rest of a persistent kernel's local memory holds its records.
        const std::int64_t room = nvidia::local_bytes(device) * 7 / 8 - table_bytes();
        while (bundle_heads > 1 && (of.sharing() % bundle_heads != 0 || local_bytes(1) > room)) --bundle_heads;
    }

    std::int64_t bundles() const {
        return attention.heads / bundle_heads * ceil_div(attention.value_width, slice_width);
    }
    /// Of the hash table in which a step finds its writes.
    std::int64_t slots() const {
        return 4 * power_of_two_for(std::clamp<std::int64_t>(attention.batches.max(), 4, most_writes));
    }

    // These follow the kernel's layouts.
    std::int64_t table_bytes() const { return 5 * slots() + 16; }
    std::int64_t sums_bytes() const { return 4 * bundle_heads * slice_width + 64; }
    std::int64_t local_bytes(std::int64_t team_warps) const {
        const std::int64_t query_bytes = bundle_heads * (2 * round_up(attention.key_width, 32) + 64) + 48;
        return group_warps * sums_bytes() + group_warps / team_warps * query_bytes;
    }

    const Attention& attention;
    std::int64_t slice_width, warps, bundle_heads = 8;
};

std::string sequences_declines(const Attention& attention, const Call& call) {
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (attention.queries != 1 || attention.batches.max() < 2) return "is for one query of each of several sequences";
    if (attention.masked) return "takes no mask";
    if (call.precision == Precision::exact) return "rounds q to 16 bits";
    const Operand &k = attention.k, &v = attention.v;
    if ((k.type != f16 && k.type != bf16) || v.type != k.type) return "needs keys and values of one 16-bit type";
    if (!has_aligned_rows(k, 8) || !has_aligned_rows(v, 8)) return "needs aligned rows";
    if (attention.key_width > 256) return "needs keys that are at most 256 wide";
    const SequenceTeams teams(attention, call.device);
    if (teams.bundles() > teams.warps) return "needs a warp for each head of keys";
    const bool fits_32_bits = attention.batches.max() < (1 << 29) / (attention.keys.max() + teams.warps) &&
                              from_end(k.shape, 3).max() <= std::numeric_limits<std::int32_t>::max();
    return fits_32_bits ? "" : "counts rows, and the keys of all sequences, in 32 bits";
}

std::string sequences_step_declines(const Call& call) {
    const AttentionStep step(call);
    if (auto reason = sequences_declines(step, call); !reason.empty()) return reason;
    if (step.batches.max() > SequenceTeams::most_writes)
        return fmt::format("is for up to {} sequences", SequenceTeams::most_writes);
    if (step.fused.two_indices || step.key_width != step.value_width) return "needs caches of one width and index";
    if (step.in.key_cache->shape[0].max() > std::numeric_limits<std::int32_t>::max()) return "counts rows in 32 bits";
    if (step.fused.normed && step.in.q_gain->type != step.in.k_gain->type) return "needs gains of one type";
    return step.new_k.type == step.q.type && step.new_v.type == step.q.type ? "" : "needs q, k and v of one type";
}

/// All but the operands. A step has `indices`.
Launch sequences_launch(const Attention& attention, const Call& call, Workspace& workspace, const Operand* indices) {
    const SequenceTeams teams(attention, call.device);
    // Larger teams cut the sequences less often, but there should be a team for each.
    std::vector<std::int64_t> team_sizes;
    std::int64_t usual = 1;
    for (std::int64_t size = 1; size <= SequenceTeams::group_warps; size *= 2) {
        const std::int64_t runs = teams.warps / size / teams.bundles();
        if (runs > 0) team_sizes.push_back(size);
        if (runs >= attention.batches.max()) usual = size;
    }
    const std::int64_t team_warps = workspace.choose("team", team_sizes, usual), count = teams.warps / team_warps;

    Launch launch{"nvidia/sequences/attend.cl", "attend_to_sequences", call.device.compute_units, nvidia::link_items,
                  teams.local_bytes(team_warps) + (indices != nullptr ? teams.table_bytes() : 0)};
    // The products of more sequences take nearly all the local memory of their chain. That would leave too small a
    // first-level cache for the loads that this kernel has under way.
    constexpr std::int64_t most_chained_sequences = 8;
    launch.traits = LaunchTraits{.chainable = attention.batches.max() <= most_chained_sequences};
    const auto may_change = [&](const Operand* x) { return x != nullptr && !is_settled(workspace, *x); };
    launch.define(
        "NEEDS_INPUTS_FIRST",
        std::ranges::any_of(std::array{attention.extras.lengths, attention.extras.pages, indices}, may_change));
    launch.define("IS_STEP", indices != nullptr);
    if (indices != nullptr) launch.define("SLOT_BITS", std::countr_zero(static_cast<std::uint64_t>(teams.slots())));
    launch.define("BUNDLE_HEADS", teams.bundle_heads).define("SLICE_WIDTH", teams.slice_width);
    launch.define("TEAM_WARPS", team_warps)
        .define("TILES_AT_ONCE", attention.key_width + teams.slice_width <= 128 ? 2 : 1);
    launch.define("HALF_NAME", fmt::format("\"{}\"", name_of(attention.k.type)));
    nvidia::pass_result_forms(launch, call.outputs.back());
    launch.pass("sequences", attention.batches).pass("parts", workspace.scratch(2 * count * teams.sums_bytes()));
    return launch.pass("arrivals", workspace.counters(count));
}

std::vector<Launch> attend_to_sequences(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    Launch launch = sequences_launch(attention, call, workspace, nullptr);
    attention.pass_operands(launch, call, workspace, true);
    return {launch};
}

std::vector<Launch> step_of_sequences(const Call& call, Workspace& workspace) {
    const AttentionStep step(call);
    Launch launch = sequences_launch(step, call, workspace, step.in.index);
    step.pass_step(launch, call, workspace);
    return {launch};
}

/// Whole warps store whole groups of columns, and none would pad a row.
template <class Kind>
std::int64_t woven_sequence_columns(const Call& call) {
    const Kind attention(call);
    const SequenceTeams teams(attention, call.device);
    const std::int64_t columns = attention.heads * attention.value_width;
    const bool is_whole = attention.value_width % Rounding::group_columns == 0 &&
                          columns % Rounding::tile_columns == 0 &&
                          teams.bundle_heads * teams.slice_width % (4 * nvidia::warp_items) == 0;
    return is_whole ? columns : 0;
}

}  // namespace

void add_nvidia_sequence_attention(OpRegistry& registry) {
    Variant plain{Family::nvidia, "sequences", attend_to_sequences,
                  [](const Call& call) { return sequences_declines(Attention(call), call); }};
    plain.traits = VariantTraits{.woven_columns = woven_sequence_columns<Attention>};
    add_variants(registry, {"attention"}, {plain});
    Variant step{Family::nvidia, "sequences_step", step_of_sequences, sequences_step_declines};
    step.traits = VariantTraits{.woven_columns = woven_sequence_columns<AttentionStep>};
    add_variants(registry, {"attention_step"}, {step});
}

}  // namespace quern::detail
