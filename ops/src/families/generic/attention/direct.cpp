// Attention and its step by teams that read keys and values where they lie. See
// kernels/generic/attention/engines/direct.cl.
#include <algorithm>
#include <bit>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/attention/teams.hpp"

namespace quern::detail {
namespace {

/// The greatest power of two that is at most `count` and `most`, or 1.
std::int64_t power_of_two_within(std::int64_t count, std::int64_t most) {
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most)));
}

struct DirectTeams : Teams {
    DirectTeams(const TeamStyle& style, const Call& call, const Attention& attention, bool is_step)
        : Teams(style, call, attention), is_step(is_step) {
        go_separate_ways = true;
        features.half_arithmetic = false;
        shape_team();
        // An item alone in its team is a CPU's, whose sums lie in memory.
        rows = size == 1 ? few_rows() : rows_that_fit(few_rows());
        // A step cannot mend a row, so its team must be able to drop each value that a row does not see.
        if (is_step && attention.mask_is_by_head()) rows = 1;
        if (rows == 8 && size > 1) item_keys = 1;
        shape_group();
    }

    bool is_step;
    /// The columns of a key in one load.
    std::int64_t key_lanes = 1;

    std::int64_t few_rows() const { return std::min<std::int64_t>(8, power_of_two_for(all_rows.max())); }

    void shape_team() {
        const Operand &k = attention.k, &v = attention.v;
        value_lanes = is_quantized(v.type) || has_aligned_rows(v, 4) ? 4 : 1;
        key_lanes = is_quantized(k.type) ? 32 : 16 / bytes_of(k.type, 1);
        while (is_float(k.type) && !has_aligned_rows(k, key_lanes)) key_lanes /= 2;

        const std::int64_t widest = wave() >= 8 ? std::min<std::int64_t>(wave(), 32) : 32;
        size = std::clamp<std::int64_t>(power_of_two_for(attention.value_width / value_lanes), 8, widest);
        // A team outgrows a narrow wave rather than read and convert the keys again for further rows.
        const std::int64_t wanted_rows = std::min<std::int64_t>(4, few_rows());
        while (item_columns() * (size < 32 ? wanted_rows : 1) > room.sums) size *= 2;
        size = std::min(size, most_items());

        // Parts that cannot shuffle meet through local memory, which pays only to keep a turn short.
        key_parts = power_of_two_within(size / (size <= features.shuffle_lanes ? 4 : 16), 4);
        while (attention.key_width / key_lanes % key_parts != 0) key_parts /= 2;
        item_keys = is_quantized(k.type) || size / key_parts >= 16 ? 1 : size == 1 ? 4 : 2;
    }

    void shape_group() {
        const Capabilities& device = call.device;
        const std::int64_t reach = std::max<std::int64_t>(attention.keys_in_reach().max(), 1);
        const std::int64_t least_count = ceil_div(std::max(wave(), std::min<std::int64_t>(most_items(), 64)), size);
        const std::int64_t busy_items = device.compute_units * style.unit_items;
        count = std::max(least_count, std::min(most_items() / size, power_of_two_for(ceil_div(reach, turn_keys()))));

        // Groups with fewer rows read the keys more often, but answer sooner while the device has room for them.
        const auto all_items = [&] { return groups().max() * ceil_div(reach, least_split_keys) * items(); };
        while (rows > 1 && size > 1 && all_items() < busy_items / 4) rows /= 2;
        // Joining ways is a waste where the rows alone fill the device. Two groups should fit a compute unit.
        while (count > least_count &&
               (groups().max() * items() > 2 * busy_items || local_bytes() > local_room(device) / 2))
            count /= 2;
        while (rows > 1 && local_bytes() > local_room(device)) rows /= 2;
        while (items() > wave() && count > 1 && local_bytes() > local_room(device)) count /= 2;
    }

    /// Quantized values pass through local memory, a block for each member or at least one key's.
    std::int64_t held_keys() const { return power_of_two_within(size * 32 / attention.value_width, turn_keys()); }

    std::int64_t local_bytes() const {
        const std::int64_t key_width = attention.key_width, real_bytes = 4 * rows;
        const std::int64_t turn =
            struct_bytes({turn_keys() * real_bytes,
                          is_quantized(attention.v.type) ? held_value_bytes(held_keys()) : 8 * turn_keys()});
        const std::int64_t joined = (count - 1) * item_columns() * size * real_bytes;
        const std::int64_t fresh = is_step ? 4 * (key_width + attention.value_width) : 0;
        return struct_bytes({meeting_bytes(), (key_width + (key_parts > 1 ? key_width / key_lanes : 0)) * real_bytes,
                             std::max({count * turn, joined, fresh})});
    }

    std::string reason_to_decline() const {
        if (auto reason = declines(); !reason.empty()) return reason;
        return local_bytes() > local_room(call.device) ? "needs a head to fit in local memory" : "";
    }

    Launch launch_of(const std::string& file, std::string function) const {
        const std::int64_t loads = strains_compiler(call.device, attention) ? 1 : room.loads;
        Launch direct = launch(file, std::move(function), "direct.cl", local_bytes());
        direct.define("KEY_LANES", key_lanes)
            .define("RUNS_AT_ONCE", power_of_two_within(loads / (item_keys * key_lanes), key_lanes == 32 ? 1 : 4));
        if (is_quantized(attention.v.type)) return direct.define("HELD_KEYS", held_keys());
        return direct.define("VALUES_AT_ONCE", power_of_two_within(loads / 2 / item_columns(), turn_keys()));
    }
};

}  // namespace

Variant direct_attention(const TeamStyle& style, std::string name) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const Attention attention(call);
        const DirectTeams teams(style, call, attention, false);
        Launch launch = teams.launch_of("attention.cl", "attend");
        attention.pass_operands(launch, call, workspace);
        return teams.with_splits(launch, workspace);
    };
    const auto declines = [=](const Call& call) {
        const Attention attention(call);
        return DirectTeams(style, call, attention, false).reason_to_decline();
    };
    return {style.family, std::move(name), dispatch, declines};
}

Variant direct_attention_step(const TeamStyle& style, std::string name) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const AttentionStep step(call);
        const DirectTeams teams(style, call, step, true);
        Launch launch = teams.launch_of("step.cl", "attention_step");
        step.pass_step(launch, call, workspace);
        std::vector<Launch> launches = teams.with_splits(launch, workspace);
        constexpr std::int64_t line_bytes = 128;
        const std::int64_t key_bytes = round_up(bytes_of(step.k.type, step.key_width), line_bytes),
                           value_bytes = round_up(bytes_of(step.v.type, step.value_width), line_bytes);
        Launch& attend = launches.front();
        attend.define("KEY_COPY_BYTES", key_bytes).define("VALUE_COPY_BYTES", value_bytes);
        attend.pass("copies", workspace.scratch(attend.groups.max() * (key_bytes + value_bytes)));
        return launches;
    };
    const auto declines = [=](const Call& call) -> std::string {
        const AttentionStep step(call);
        if (step.batches != 1) return "is for one sequence";
        if (step.key_width % 2 != 0) return "takes the columns of a head in pairs";
        if (strains_compiler(call.device, step)) return "may be too much for this driver's compiler";
        return DirectTeams(style, call, step, true).reason_to_decline();
    };
    return {style.family, std::move(name), dispatch, declines};
}

}  // namespace quern::detail
