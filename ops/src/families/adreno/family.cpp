#include "ops/src/families/families.hpp"

namespace quern::detail {

void add_adreno_family(OpRegistry& registry) {
    // These variants have run only on stand-ins, and this maker's compilers are known to miscompile.
    add_policy(registry,
               {.family = Family::adreno, .name = "adreno", .range_ends = gpu_range_ends, .must_prove_variants = true});
}

}  // namespace quern::detail
