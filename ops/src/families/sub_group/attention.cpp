// Attention in sub-groups: one pair of kernels, at each family's sub-group size. All in f32.
#include <fmt/core.h>

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/policy.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/sub_group/sub_groups.hpp"
#include "runtime/src/device/quirks.hpp"

namespace quern::detail {
namespace {

/// How kernels/sub_group/share.cl deals out the rows of q that use one head of keys.
struct SubGroupShare {
    /// `all_rows` is their greatest number.
    SubGroupShare(const SubGroupStyle& style, const Capabilities& device, std::int64_t all_rows, std::int64_t key_width,
                  std::int64_t value_width)
        : device(device),
          sub_groups_per_unit(style.sub_groups_per_unit),
          key_width(key_width),
          value_width(value_width),
          lanes(style.attention_lanes(device, all_rows)),
          lane_keys(style.lane_keys),
          team_size(power_of_two_for(std::min<std::int64_t>(lanes, value_width / 4))),
          rows(style.most_rows) {
        constexpr std::int64_t most_lane_sums = 32;
        const std::int64_t lane_columns = 4 * ceil_div(value_width, 4 * team_size);
        while (rows > 1 && (rows / 2 >= all_rows || rows * lane_columns > most_lane_sums)) rows /= 2;
        sub_groups = std::clamp<std::int64_t>(ceil_div(all_rows, rows), 1, style.most_sub_groups);
    }

    const Capabilities& device;
    std::int64_t sub_groups_per_unit, key_width, value_width;
    int lanes;
    std::int64_t lane_keys;
    std::int64_t team_size;
    /// In a sub-group.
    std::int64_t rows;
    /// In a group.
    std::int64_t sub_groups = 1;

    std::int64_t local_bytes() const { return sub_groups * rows * (key_width + lane_keys * lanes) * 4; }
    std::int64_t wanted_groups() const { return device.compute_units * sub_groups_per_unit / sub_groups; }
    /// Fewer would not pay for joining the shares.
    std::int64_t least_keys() const { return std::max<std::int64_t>(64, lane_keys * lanes); }

    std::string declines(const Operand& keys, const Operand& values) const {
        if (auto reason = lacks_sub_groups(device, lanes, lanes * sub_groups); !reason.empty()) return reason;
        if (!is_float(keys.type) || !is_float(values.type)) return "needs keys and values that are floats";
        if (!has_aligned_rows(keys, 4) || !has_aligned_rows(values, 4)) return "needs heads made of aligned vectors";
        const std::int64_t widest = has_quirk(device, Quirk::large_heads_exhaust_compiler) ? 255 : 256;
        if (std::max(key_width, value_width) > widest) return fmt::format("is for heads of at most {}", widest);
        return local_bytes() > device.local_bytes ? "needs more local memory" : "";
    }

    Launch launch(const std::string& file, std::string function, const Size& groups, const Operand& keys) const {
        Launch launch{"sub_group/" + file, std::move(function), groups, lanes * sub_groups, local_bytes()};
        return require_sub_groups(launch, device, lanes)
            .define("LANES", rows)
            .define("LANE_KEYS", lane_keys)
            .define("TEAM_SIZE", team_size)
            .define("KEY_LANES", keys.type != f32 && has_aligned_rows(keys, 8) ? 8 : 4);
    }
};

Size rows_for_each_key_head(const Attention& attention) {
    return attention.queries * (attention.heads / attention.key_heads);
}

SubGroupShare share_of(const SubGroupStyle& style, const Call& call, const Attention& attention) {
    return {style, call.device, rows_for_each_key_head(attention).max(), attention.key_width, attention.value_width};
}

SubGroupShare share_of(const SubGroupStyle& style, const Call& call, const AttentionStep& step) {
    const std::int64_t rows = step.heads / step.key_heads;
    SubGroupShare share(style, call.device, rows, step.width, step.width);
    // Only the group that writes the new row may read it.
    share.sub_groups = ceil_div(rows, share.rows);
    return share;
}

Variant sub_group_attention_for(const SubGroupStyle& style) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const Attention attention(call);
        const SubGroupShare share = share_of(style, call, attention);
        const Size tiles = ceil_div(rows_for_each_key_head(attention), share.sub_groups * share.rows);
        Launch launch =
            share.launch("attention.cl", "attend", attention.batches * attention.key_heads * tiles, attention.k);
        attention.pass_operands(launch, call, workspace);
        return share_keys(launch, call, workspace, attention.keys_in_reach(), share.wanted_groups(),
                          share.least_keys());
    };
    const auto declines = [=](const Call& call) {
        const Attention attention(call);
        return share_of(style, call, attention).declines(attention.k, attention.v);
    };
    return {style.family, "attention", dispatch, declines};
}

Variant sub_group_step_for(const SubGroupStyle& style) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const AttentionStep step(call);
        const SubGroupShare share = share_of(style, call, step);
        Launch launch = share.launch("attention_step.cl", "attention_step", step.key_heads, step.cache);
        step.pass_operands(launch, call, workspace);
        return share_keys(launch.pass("queries", 1), call, workspace, step.keys_in_reach(), share.wanted_groups(),
                          share.least_keys());
    };
    const auto declines = [=](const Call& call) {
        const AttentionStep step(call);
        if (step.normed) return std::string("takes no norm of q and k");
        return share_of(style, call, step).declines(step.cache, *step.in.value_cache);
    };
    return {style.family, "attention_step", dispatch, declines};
}

}  // namespace

void add_sub_group_attention(OpRegistry& registry, const SubGroupStyle& style) {
    add_variants(registry, {"attention"}, {sub_group_attention_for(style)});
    add_variants(registry, {"attention_step"}, {sub_group_step_for(style)});
}

}  // namespace quern::detail
