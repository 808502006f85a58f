#include "ops/src/families/families.hpp"

namespace quern::detail {

void add_generic_family(OpRegistry& registry) {
    add_policy(registry, {.family = Family::generic, .name = "generic", .is_fallback = true});
}

}  // namespace quern::detail
