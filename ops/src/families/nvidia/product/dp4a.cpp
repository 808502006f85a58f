// Products of quantized weights and many tokens, for cards without the tensor cores that gemm.cpp needs.
#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

std::string dp4a_declines(const Call& call) {
    const Product product(call);
    if (auto reason = common_declines(product, 70); !reason.empty()) return reason;
    if (!has_quants(product.w.type)) return "needs quantized weights";
    return call.precision == Precision::exact ? "rounds x to int8" : "";
}

std::vector<Launch> gemm_dp4a(const Call& call, Workspace& workspace) {
    constexpr std::int64_t warps = 4;
    Product product(call);
    const std::int64_t tokens = product.matrix_tokens() <= 1 ? 1 : product.matrix_tokens() <= 8 ? 8 : 16;
    std::vector<Launch> launches;
    product.route(tokens, workspace, launches);
    Launch launch{"nvidia/product/gemm_dp4a.cl", "round_tokens", product.tokens, warps * warp_items};
    product.pass_normed_apart(launch, workspace, launches);
    product.pass_pairs(launch, band_rows);
    launch.define("COLUMNS", product.columns.value()).define("TOKENS", tokens);
    const std::int64_t capacity = round_up(product.tokens.max(), tokens);
    launch.pass("rounded", workspace.scratch(capacity * rounded_bytes(product))).pass("capacity", capacity);
    launches.push_back(launch);
    launch.function = "gemm_dp4a";
    launch.local_bytes = tokens * launch.group_size * 8;
    launch.groups = ceil_div(product.pairs(band_rows), warps) * ceil_div(product.tokens, tokens);
    launches.push_back(launch);
    return launches;
}

}  // namespace

Variant dp4a_variant() { return {Family::nvidia, "dp4a", gemm_dp4a, dp4a_declines}; }

}  // namespace quern::detail::nvidia
