// What NVIDIA's variants of `mul_mat` and `mul_mat_id` share. See kernels/nvidia/product/weights.cl.
#pragma once

#include "ops/src/families/generic/product/call.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail::nvidia {

constexpr std::int64_t band_rows = gpu_tiles.tile_rows, tile_columns = 128;
constexpr std::int64_t link_warps = link_items / warp_items;

std::string common_declines(const Product& product, int least_capability);
/// For the kernels that round x to 16 bits.
std::string half_declines(const Product& product);

std::int64_t tiles_of(const Product& product);
/// Of one token, whose tiles are rounded two at a time.
std::int64_t rounded_bytes(const Product& product);
/// The registers that a lane needs for one group of weights, roughly.
std::int64_t cell_words(const Product& product);
std::int64_t codebook_bytes(const Product& product);

Type half_type_for(const Product& product);
Launch& define_half_type(Launch& launch, const Product& product);

/// For kernels/nvidia/product/early_operands.cl.
void define_early_operands(Launch& launch, const Product& product);
/// Completes a launch on kernels/nvidia/product/sweep.cl whose groups each take `tiles` tiles of `group_pairs` pairs.
void pass_sweep(Launch& launch, const Product& product, Workspace& workspace, std::int64_t group_pairs,
                std::int64_t tiles);

Variant matvec_variant();
Variant residual_variant();
Variant few_variant();
Variant dozens_variant();
Variant dozens_and_norm_variant();
Variant gemm_variant(std::string name, Engine engine);
Variant narrow_variant();
Variant streamed_variant();
/// Whether that takes the call, and has work enough to make up for its slower start.
bool repays_streaming(const Call& call);
Variant dp4a_variant();

}  // namespace quern::detail::nvidia
