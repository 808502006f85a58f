#include "ops/src/families/families.hpp"
#include "ops/src/families/nvidia/hardware.hpp"

namespace quern::detail {
namespace {

std::optional<Chaining> nvidia_chaining(const Capabilities& device) {
    // The waits need acquire and release.
    if (device.compute_capability < 70) return {};
    return Chaining{.file = "nvidia/chain.cl",
                    .group_size = nvidia::stage_items,
                    // All of a link's groups must be resident at once.
                    .most_groups = device.compute_units,
                    .least_links = 3,
                    .local_bytes = nvidia::local_bytes(device),
                    .overlaps_links = true};
}

}  // namespace

void add_nvidia_family(OpRegistry& registry) {
    add_policy(registry,
               {.family = Family::nvidia, .name = "nvidia", .chaining = nvidia_chaining, .compiles_in_parallel = true});
}

}  // namespace quern::detail
