#include "ops/src/families/generic/family.hpp"

#include "ops/src/families/families.hpp"

namespace quern::detail {

void add_generic_family(OpRegistry& registry) {
    add_policy(registry, {.family = Family::generic, .name = "generic", .is_fallback = true});
    add_generic_attention(registry);
    add_generic_attention_gradient(registry);
    add_generic_convolutions(registry);
    add_generic_copies(registry);
    add_generic_images(registry);
    add_generic_indexing(registry);
    add_generic_products(registry);
    add_generic_recurrences(registry);
    add_generic_reductions(registry);
    add_generic_rows(registry);
    add_generic_sorts(registry);
    add_generic_strided_products(registry);
    add_generic_training(registry);
    add_generic_transposed_products(registry);
}

}  // namespace quern::detail
