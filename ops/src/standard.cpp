// Quern's own ops, and the families that run them.
#include "ops/src/core/definition.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "ops/src/families/families.hpp"

namespace quern {

using namespace detail;

const OpRegistry& OpRegistry::standard() {
    static const OpRegistry registry = [] {
        OpRegistry ops;
        add_attention(ops);
        add_construction(ops);
        add_convolutions(ops);
        add_copies(ops);
        add_cross_entropy(ops);
        add_elementwise(ops);
        add_im2col(ops);
        add_indexing(ops);
        add_norms(ops);
        add_optimizer_ops(ops);
        add_partitions(ops);
        add_pooling(ops);
        add_positions(ops);
        add_products(ops);
        add_rearranging(ops);
        add_reductions(ops);
        add_rope(ops);
        add_row_gradients(ops);
        add_scans(ops);
        add_scatter(ops);
        add_shifts(ops);
        add_slices(ops);
        add_softmax(ops);
        add_sorting(ops);
        add_ssm_conv(ops);
        add_superseded(ops);
        add_transposed_products(ops);
        add_upscale(ops);
        add_views(ops);
        add_weighted_sum(ops);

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
