// Products for any device, all in f32.
#include <fmt/core.h>

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/product/call.hpp"

namespace quern::detail {
namespace {

/// Completes a launch whose groups each take one pair of bands and `tile_tokens` tokens.
std::vector<Launch> finish(Product product, Workspace& workspace, Launch launch, std::int64_t band_rows,
                           std::int64_t tile_tokens) {
    std::vector<Launch> launches;
    product.route(tile_tokens, workspace, launches);
    const Operand x = product.pass_normed_apart(launch, workspace, launches);
    const Shape& result = product.call.outputs[0].shape;
    const Size batches = product.is_batched() ? count_of(std::span(result).first(result.size() - 2)) : 1;
    define_matrix_number(launch, "X_MATRIX", product.is_batched() ? x : Operand{}, result);
    define_matrix_number(launch, "W_MATRIX", product.is_batched() ? product.w : Operand{}, result);
    product.pass_pairs(launch, band_rows);
    launch.define("TILE_TOKENS", tile_tokens);
    launch.pass("columns", product.columns).pass("pairs", product.pairs(band_rows));
    launch.groups = batches * product.pairs(band_rows) * ceil_div(product.tokens, tile_tokens);
    launches.push_back(launch);
    return launches;
}

constexpr std::int64_t tile_items = std::int64_t{gpu_tiles.tile_rows} * gpu_tiles.tile_groups;

std::string generic_matvec_declines(const Call& call) {
    const Product product(call);
    if (product.routed && product.matrix_tokens() > 16) return "is for at most 16 tokens an expert";
    if (product.matrix_tokens() > 32) return "is for at most 32 tokens";
    return call.device.max_group_size < tile_items ? fmt::format("needs groups of {} items", tile_items) : "";
}

std::vector<Launch> generic_matvec(const Call& call, Workspace& workspace) {
    const Product product(call);
    const std::int64_t tokens = product.matrix_tokens() <= 1 ? 1 : 8;
    // Few rows leave the device idle unless each is shared among many items.
    const Size pairs = product.pairs(gpu_tiles.tile_rows) * (product.routed ? product.tokens : 1);
    const bool many_rows = pairs.max() > 16 * call.device.compute_units;
    const std::int64_t items =
        std::max(tile_items,
                 group_size_for(call.device, std::min<std::int64_t>(product.columns.max() / 4, many_rows ? 128 : 256)));
    return finish(product, workspace, {"generic/product/matvec.cl", "matvec", 0, items, items * 2 * tokens * 4},
                  gpu_tiles.tile_rows, tokens);
}

std::vector<Launch> generic_gemm(const Call& call, Workspace& workspace) {
    const Product product(call);
    const auto local_bytes = [](std::int64_t side) { return 8 * side * 2 * 32 * 4; };
    const auto groups = [&](std::int64_t side) {
        return (product.pairs(4 * side) * ceil_div(product.tokens, 8 * side)).max();
    };
    const bool few_tokens = product.routed && product.matrix_tokens() < 256;
    std::int64_t side =
        call.device.kind == DeviceKind::cpu || few_tokens || groups(16) < call.device.compute_units ? 8 : 16;
    while (side > 1 && (side * side > call.device.max_group_size || local_bytes(side) > call.device.local_bytes))
        side /= 2;
    return finish(product, workspace,
                  Launch{"generic/product/gemm.cl", "gemm", 0, side * side, local_bytes(side)}.define("SIDE", side),
                  4 * side, 8 * side);
}

}  // namespace

void add_generic_products(OpRegistry& registry) {
    const auto layout = [](const Call&) { return gpu_tiles; };
    add_variants(
        registry, {"mul_mat", "mul_mat_id"},
        {{Family::generic, "matvec", generic_matvec, generic_matvec_declines}, {Family::generic, "gemm", generic_gemm}},
        layout);
}

}  // namespace quern::detail
