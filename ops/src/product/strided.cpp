// The variants of `mul_mat_strided`, which reads two f32 matrices where they lie, transposed or not.
#include <algorithm>

#include "ops/src/dispatch.hpp"
#include "ops/src/product/product.hpp"

namespace quern::detail {
namespace {

std::string strided_form_declines(const Product& product) {
    const bool is_simple = !product.normed && !product.routed && product.weights == 1 && product.w.rank() == 2;
    if (!is_simple || product.x.type != f32 || product.w.type != f32) return "needs one f32 matrix and an f32 x";
    return product.tokens.max() > 1 ? "" : "is for several tokens";
}

/// Completes a launch whose groups each take one pair of bands and `group_tokens` tokens.
std::vector<Launch> with_strides(Launch launch, const Product& product, std::int64_t band_rows,
                                 std::int64_t group_tokens) {
    product.pass_pairs(launch, band_rows);
    pass_rows(launch, "x", product.x);
    launch.groups = product.pairs(band_rows) * ceil_div(product.tokens, group_tokens);
    launch.pass("pairs", product.pairs(band_rows)).pass("columns", product.columns);
    launch.pass("x_column", product.x.strides.back());
    launch.pass("w_row", product.w.strides[0]).pass("w_column", product.w.strides[1]);
    // The kernels do not use the formats' loaders, so all widths can share a program.
    return {launch.define("ALIGNED_ROWS", 0)};
}

std::string cpu_strided_declines(const Call& call) {
    if (call.device.kind != DeviceKind::cpu) return "is for CPUs";
    if (call.device.local_bytes < 32 * 1024) return "needs 32 KiB of local memory";
    return strided_form_declines(Product(call));
}

std::vector<Launch> cpu_strided(const Call& call, Workspace& /*workspace*/) {
    // A tile's sums take 12 of 16 registers, or 16 of 32. Each of its tokens needs an address register, too.
    const std::int64_t lanes = call.device.vector_width >= 16 ? 16 : 8, tile_tokens = lanes == 16 ? 8 : 6;
    const std::int64_t depth = 2048 / lanes, group_tokens = 1920 / lanes;
    Launch launch{"cpu/strided_gemm.cl", "strided_gemm", 0, 1, (depth + group_tokens) * 2 * lanes * 4};
    launch.define("LANES", lanes).define("TILE_TOKENS", tile_tokens);
    launch.define("DEPTH", depth).define("GROUP_TOKENS", group_tokens);
    return with_strides(launch, Product(call), lanes, group_tokens);
}

constexpr std::int64_t strided_items = 256, strided_tile_values = 2048;

constexpr std::int64_t strided_local_bytes(std::int64_t side) {
    return 2 * strided_tile_values / side * (side + 4) * 4;
}

bool fills_device(const Product& product, std::int64_t side) {
    return (product.pairs(side / 2) * ceil_div(product.tokens, side)).max() >= product.call.device.compute_units;
}

std::string generic_strided_declines(const Call& call) {
    if (call.device.max_group_size < strided_items || call.device.local_bytes < strided_local_bytes(16))
        return "needs groups of 256 items and 20 KiB of local memory";
    const Product product(call);
    // There the larger squares of `mul_mat` repay a copy.
    return fills_device(product, 128) ? "is for small results" : strided_form_declines(product);
}

std::vector<Launch> generic_strided(const Call& call, Workspace& workspace) {
    const Product product(call);
    std::int64_t usual = 64;
    while (usual > 16 && (usual / 2 >= product.tokens.max() || !fills_device(product, usual))) usual /= 2;
    const std::int64_t side = workspace.choose("side", {16, 32, 64}, usual);
    Launch launch{"product/strided_gemm.cl", "strided_gemm", 0, strided_items, strided_local_bytes(side)};
    launch.define("SIDE", side).define("DEPTH", strided_tile_values / side);
    launch.define("X_TURNED", !has_dense_rows(product.x)).define("W_TURNED", !has_dense_rows(product.w));
    return with_strides(launch, product, side / 2, side);
}

}  // namespace

std::vector<Variant> strided_products() {
    return {{Family::cpu, "strided_gemm", cpu_strided, cpu_strided_declines},
            {Family::generic, "strided_gemm", generic_strided, generic_strided_declines}};
}

}  // namespace quern::detail
