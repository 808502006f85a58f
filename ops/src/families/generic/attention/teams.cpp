#include "ops/src/families/generic/attention/teams.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "runtime/src/device/quirks.hpp"

namespace quern::detail {

ItemRoom usual_item_room(const Capabilities& device) {
    return item_registers(device) <= 64 ? ItemRoom{16, 16, 2} : ItemRoom{32, 64, 4};
}

bool strains_compiler(const Capabilities& device, const AttentionShape& attention) {
    const bool has_large_heads = std::max(attention.key_width, attention.value_width) >= 256;
    return has_quirk(device, Quirk::attention_crashes_compiler) ||
           (has_large_heads && has_quirk(device, Quirk::large_heads_exhaust_compiler));
}

std::int64_t struct_bytes(std::initializer_list<std::int64_t> members) {
    // A float8 has the strictest alignment.
    std::int64_t bytes = 0;
    for (const std::int64_t member : members) bytes += round_up(member, 32);
    return bytes;
}

Teams::Teams(const TeamStyle& style, const Call& call, const Attention& attention)
    : style(style),
      call(call),
      attention(attention),
      all_rows(attention.queries * attention.sharing()),
      features(style.features(call.device)),
      sub_group_size(style.sub_group_size(call.device, all_rows.max())),
      room(style.item_room(call.device)) {
    features.integer_dots = false;
    if (sub_group_size != 0) features.shuffle_lanes = std::min(features.shuffle_lanes, sub_group_size);
}

std::int64_t Teams::most_items() const { return group_size_for(call.device, 256); }

std::int64_t Teams::item_columns() const { return value_lanes * ceil_div(attention.value_width, value_lanes * size); }

Size Teams::groups() const { return attention.batches * attention.key_heads * ceil_div(all_rows, group_rows()); }

std::int64_t Teams::rows_that_fit(std::int64_t most) const {
    std::int64_t fitting = std::min(most, power_of_two_for(all_rows.max()));
    while (fitting > 1 && fitting * item_columns() > room.sums) fitting /= 2;
    return fitting;
}

std::int64_t Teams::meeting_bytes() const {
    const std::int64_t slots = size <= features.shuffle_lanes ? 1 : items(), ways = go_separate_ways ? count : 1;
    return struct_bytes({4 * rows * (slots + 2 * ways), 16 * group_rows() + 4});
}

std::int64_t Teams::held_value_bytes(std::int64_t keys) const {
    const std::int64_t width = attention.value_width;
    return 4 * keys * (is_quantized(attention.v.type) ? width + width / 8 : width);
}

std::string Teams::declines() const {
    const Capabilities& device = call.device;
    if (sub_group_size != 0 && !device.has_sub_group_size(sub_group_size))
        return fmt::format("needs sub-groups of {} lanes", sub_group_size);
    if (wave() > most_items()) return fmt::format("needs groups of {} items", wave());
    const bool is_plainest = go_separate_ways && wave() == 1;
    return !is_plainest && strains_compiler(device, attention) ? "may be too much for this driver's compiler" : "";
}

Launch Teams::launch(const std::string& file, std::string function, const std::string& engine,
                     std::int64_t local_bytes) const {
    Launch launch{"generic/attention/" + file, std::move(function), groups(), items(), local_bytes};
    use_features(launch, call.device, features);
    if (sub_group_size != 0)
        launch.define("SUB_GROUP_SIZE", sub_group_size).define("FEATURES_FILE", "\"lib/features/extensions.cl\"");
    // No GPU has run these kernels with every option, not even in their plain form.
    launch.traits.to_change().must_prove = true;
    return launch.define("ENGINE_FILE", "\"generic/attention/engines/" + engine + '"')
        .define("SCRATCH_BYTES", local_bytes)
        .define("TEAM_SIZE", size)
        .define("WAYS", go_separate_ways ? count : 1)
        .define("LANES", rows)
        .define("KEY_PARTS", key_parts)
        .define("LANE_KEYS", item_keys)
        .define("VALUE_LANES", value_lanes);
}

void Teams::let_walk_be_cut(Launch& launch, const Size& splits, const Policy& policy) const {
    const std::int64_t keys = turn_keys() * (go_separate_ways ? count : 1);
    const std::int64_t key_bytes =
        bytes_of(attention.k.type, attention.key_width) + bytes_of(attention.v.type, attention.value_width);
    const LongLoop walk{
        .turns = attention.keys_in_reach(group_rows()) / keys / splits + 1,
        .turn_operations = static_cast<double>(2 * group_rows() * keys * (attention.key_width + attention.value_width)),
        .turn_bytes = static_cast<double>(keys * key_bytes),
        .carried_bytes = 4 * rows * (item_columns() + 2) * items() * std::max<std::int64_t>(launch.groups.max(), 1)};
    // What is carried takes more memory than the result, so a walk that is surely short does without.
    const double allowed = policy.launch_seconds(call.device) * policy.unit_speed(call.device);
    const double most = static_cast<double>(walk.turns.max()) * (walk.turn_operations + 16 * walk.turn_bytes);
    if (allowed > 0 && most > allowed / 2) launch.pass("turns", walk.turns).traits.to_change().long_loop = walk;
}

std::vector<Launch> Teams::with_splits(Launch launch, Workspace& workspace) const {
    const Capabilities& device = call.device;
    const std::int64_t unit_items = device.kind == DeviceKind::cpu ? 4 : style.unit_items;
    const std::int64_t most_splits = most_splits_for(launch, device.compute_units * unit_items / items());
    const Size reach = attention.keys_in_reach();
    const bool may_split = most_splits > 1 && reach.max() > least_split_keys;
    const Size splits = may_split ? min(at_least_one(ceil_div(reach, least_split_keys)), most_splits) : 1;
    launch.define("SPLIT", may_split).groups = launch.groups * splits;
    let_walk_be_cut(launch, splits, policy_of(workspace));
    if (!may_split) return {launch};

    Launch merge = merge_of_splits(call, workspace, splits, splits.max());
    merge.groups = merge.groups * min(splits - 1, 1);
    return {launch.pass("splits", splits).pass("parts", merge.arguments.at("parts")), merge};
}

}  // namespace quern::detail
