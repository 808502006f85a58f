#include "ops/src/families/nvidia/family.hpp"

#include <algorithm>

#include "ops/src/families/families.hpp"
#include "ops/src/families/nvidia/rounded_rows.hpp"

namespace quern::detail {
namespace {

void pass_nvidia_rounded_store(Launch& launch, const Operand& y) {
    nvidia::pass_result_forms(launch.define("ROUNDED_STORE_FILE", "\"nvidia/store_rounded.cl\""), y);
}

std::optional<Chaining> nvidia_chaining(const Capabilities& device) {
    // The waits need acquire and release.
    if (!nvidia::needs_capability(device, 70).empty()) return {};
    return Chaining{.file = "nvidia/chain.cl",
                    .group_size = nvidia::link_items,
                    // All of a link's groups must be resident at once.
                    .most_groups = device.compute_units,
                    .least_links = 3,
                    .local_bytes = device.compute_capability == 90 ? nvidia::most_hopper_bytes : local_room(device),
                    .overlaps_links = true,
                    .may_stall = true,
                    // Other cards lack the local memory for longer records.
                    .looks_ahead = device.compute_capability == 90};
}

/// On Hopper, a product of up to 128 tokens takes as long as one of the most tokens in its range.
std::vector<std::int64_t> nvidia_range_ends(const Capabilities& device) {
    std::vector<std::int64_t> ends = gpu_range_ends(device);
    if (device.compute_capability == 90) ends.insert(std::ranges::lower_bound(ends, 64), 64);
    return ends;
}

}  // namespace

void add_nvidia_family(OpRegistry& registry) {
    add_policy(registry, {.family = Family::nvidia,
                          .name = "nvidia",
                          .range_ends = nvidia_range_ends,
                          .chaining = nvidia_chaining,
                          .unit_speed = [](const Capabilities&) { return 25e9; },
                          .is_measured = [](const Capabilities& device) { return device.compute_capability == 90; },
                          .compiles_in_parallel = true,
                          .link_items = nvidia::link_items,
                          .row_vectors = nvidia::row_vectors,
                          .joins_row_pieces = true,
                          .pass_rounded_store = pass_nvidia_rounded_store});
    add_nvidia_one_query(registry);
    add_nvidia_sequence_attention(registry);
    add_nvidia_attention(registry);
    add_nvidia_conv_delta_step(registry);
    add_nvidia_convolutions(registry);
    add_nvidia_delta_chunks(registry);
    add_nvidia_normed_ropes(registry);
    add_nvidia_norms(registry);
    add_nvidia_products(registry);
    add_nvidia_rows(registry);
}

}  // namespace quern::detail
