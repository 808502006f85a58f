// Each adds the variants of one source file.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_generic_attention(OpRegistry& registry);
void add_generic_attention_gradient(OpRegistry& registry);
void add_generic_cells(OpRegistry& registry);
void add_generic_choice(OpRegistry& registry);
void add_generic_convolutions(OpRegistry& registry);
void add_generic_copies(OpRegistry& registry);
void add_generic_delta_net(OpRegistry& registry);
void add_generic_fourier(OpRegistry& registry);
void add_generic_group_norm(OpRegistry& registry);
void add_generic_images(OpRegistry& registry);
void add_generic_indexing(OpRegistry& registry);
void add_generic_pixel_ops(OpRegistry& registry);
void add_generic_products(OpRegistry& registry);
void add_generic_reductions(OpRegistry& registry);
void add_generic_resampling(OpRegistry& registry);
void add_generic_rows(OpRegistry& registry);
void add_generic_scans(OpRegistry& registry);
void add_generic_scatter(OpRegistry& registry);
void add_generic_sorts(OpRegistry& registry);
void add_generic_ssm_conv(OpRegistry& registry);
void add_generic_strided_products(OpRegistry& registry);
void add_generic_training(OpRegistry& registry);
void add_generic_transposed_products(OpRegistry& registry);
void add_generic_triangular(OpRegistry& registry);

}  // namespace quern::detail
