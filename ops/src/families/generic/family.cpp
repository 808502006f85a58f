#include "ops/src/families/generic/family.hpp"

#include "ops/src/families/families.hpp"

namespace quern::detail {

void add_generic_family(OpRegistry& registry) {
    add_policy(registry, {.family = Family::generic, .name = "generic", .is_fallback = true});
    for (const auto add : {add_generic_attention,
                           add_generic_attention_gradient,
                           add_generic_cells,
                           add_generic_choice,
                           add_generic_convolutions,
                           add_generic_copies,
                           add_generic_delta_net,
                           add_generic_fourier,
                           add_generic_group_norm,
                           add_generic_images,
                           add_generic_indexing,
                           add_generic_pixel_ops,
                           add_generic_products,
                           add_generic_reductions,
                           add_generic_resampling,
                           add_generic_rows,
                           add_generic_scans,
                           add_generic_scatter,
                           add_generic_sorts,
                           add_generic_ssm_conv,
                           add_generic_strided_products,
                           add_generic_training,
                           add_generic_transposed_products,
                           add_generic_triangular})
        add(registry);
}

}  // namespace quern::detail
