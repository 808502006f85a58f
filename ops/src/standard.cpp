// Quern's own ops, and the families that run them.
#include "ops/src/core/definition.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/families/families.hpp"

namespace quern {

using namespace detail;

const OpRegistry& OpRegistry::standard() {
    static const OpRegistry registry = [] {
        OpRegistry ops;
        for (const auto add : {add_attention,
                               add_cells,
                               add_construction,
                               add_convolutions,
                               add_copies,
                               add_cross_entropy,
                               add_delta_net,
                               add_elementwise,
                               add_grid_sample,
                               add_im2col,
                               add_indexing,
                               add_log_softmax,
                               add_norms,
                               add_optimizer_ops,
                               add_patches,
                               add_pixel_ops,
                               add_pooling,
                               add_product_gradients,
                               add_products,
                               add_random,
                               add_rearranging,
                               add_reductions,
                               add_repeated_indices,
                               add_rope,
                               add_row_gradients,
                               add_sampling,
                               add_scans,
                               add_scatter,
                               add_shifts,
                               add_slices,
                               add_softmax,
                               add_sorting,
                               add_ssm_conv,
                               add_stft,
                               add_triangular,
                               add_upscale,
                               add_views,
                               add_weighted_sum})
            add(ops);

        // An app's ops get the default that is hardest to misuse, and Quern's own the one that is fastest.
        for (const auto& [name, op] : ops.ops_)
            if (!op->access)
                RegistryDetails::op_to_change(ops, name).access = [](const Attributes&, std::size_t) {
                    return Access::rows;
                };

        add_cpu_family(ops);
        add_nvidia_family(ops);
        add_adreno_family(ops);
        add_intel_family(ops);
        add_generic_family(ops);

        return ops;
    }();
    return registry;
}

}  // namespace quern
