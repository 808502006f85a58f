// NVIDIA's products, in the order in which they are tried.
#include "ops/src/families/nvidia/product/common.hpp"
#include "ops/src/families/nvidia/product/mixtures.hpp"

namespace quern::detail {
namespace {

Layout wished_layout(const Call& call) {
    const bool uses_tensor_cores = call.device.compute_capability >= 80 && call.precision != Precision::exact;
    const Product product(call);
    const bool is_matrix_of_halves = (product.w.type == f16 || product.w.type == bf16) && !product.routed;
    return uses_tensor_cores && is_matrix_of_halves ? nvidia::swizzled_tiles : gpu_tiles;
}

}  // namespace

void add_nvidia_products(OpRegistry& registry) {
    using nvidia::Engine;
    const auto add = [&](std::vector<Variant> variants) {
        add_variants(registry, {"mul_mat", "mul_mat_id"}, std::move(variants), wished_layout);
    };
    const auto add_dense = [&](Engine engine) {
        add_variants(registry, {"mul_mat"}, {nvidia::dense_variant(engine)}, wished_layout);
    };
    add_variants(registry, {"mul_mat"}, {nvidia::thin_variant()}, wished_layout);
    add({nvidia::matvec_variant()});
    add_variants(registry, {"mul_mat"}, {nvidia::narrow_variant()}, wished_layout);
    add_variants(registry, {"mul_mat_id"}, {nvidia::streamed_variant()}, wished_layout);
    add({nvidia::few_variant()});
    add_variants(registry, {"mul_mat"}, {nvidia::dozens_variant()}, wished_layout);
    add_dense(Engine::wgmma);
    add({nvidia::gemm_variant("wgmma", Engine::wgmma)});
    add_variants(registry, {"mul_mat"}, {nvidia::streamed_variant()}, wished_layout);
    add_dense(Engine::mma);
    add({nvidia::gemm_variant("mma", Engine::mma), nvidia::dp4a_variant()});
    nvidia::add_expert_links(registry);
    add_variants(registry, {"mul_mat_and_norm"}, {nvidia::dozens_and_norm_variant(), nvidia::dense_and_norm_variant()},
                 wished_layout);
    add_variants(registry, {"residual_and_mul_mat"}, {nvidia::residual_variant()}, wished_layout);
}

}  // namespace quern::detail
