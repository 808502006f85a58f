// Products of many tokens with few rows of weights, such as routers. See kernels/nvidia/product/narrow.cl.
#include <algorithm>

#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

/// What one group takes.
struct NarrowShape {
    std::int64_t tokens = 0, pairs = 0;

    /// As one number for tuning, such as 162 for 16 tokens and 2 pairs.
    std::int64_t code() const { return tokens * 10 + pairs; }
    static NarrowShape from(std::int64_t code) { return {code / 10, code % 10}; }

    Size groups(const Product& product) const {
        return ceil_div(product.tokens, tokens) * ceil_div(product.pairs(band_rows), pairs);
    }
    std::int64_t local_bytes(const Product& product) const {
        return tokens * std::max((tiles_of(product) | 1) * 576, link_warps * band_rows * 8) + link_warps * 8;
    }

    /// A rough time in clock cycles. The constants were fitted on Hopper.
    std::int64_t cycles(const Product& product) const {
        const std::int64_t columns = product.columns.value(), weights = 2 * band_rows * pairs * columns;
        const std::int64_t multiplying = weights * (tokens + (has_quants(product.w.type) ? 8 : 0)) / 100,
                           reading = weights * cell_words(product) / 8 / 20;
        return ceil_div(groups(product).max(), product.call.device.compute_units) *
               (8000 + tokens * columns / 5 + std::max(multiplying, reading));
    }
};

/// Those that fit local memory, best first.
std::vector<std::int64_t> narrow_shapes(const Product& product) {
    std::vector<std::int64_t> codes;
    for (const std::int64_t tokens : {8, 16})
        for (const std::int64_t pairs : {1, 2, 4})
            if (const NarrowShape shape{tokens, pairs}; shape.local_bytes(product) <= local_bytes(product.call.device))
                codes.push_back(shape.code());
    std::ranges::stable_sort(codes, {}, [&](std::int64_t code) { return NarrowShape::from(code).cycles(product); });
    codes.resize(std::min<std::size_t>(codes.size(), 5));
    return codes;
}

std::string narrow_declines(const Call& call) {
    // Beyond these, tensor cores repay the launches that prepare their operands.
    constexpr std::int64_t most_pairs = 32, most_f32_cycles = 36000, most_rounded_cycles = 28000;
    const Product product(call);
    if (auto reason = common_declines(product, 80); !reason.empty()) return reason;
    if (product.w.layout->swizzled) return "takes no swizzled weight";
    const bool may_round = half_declines(product).empty();
    if (may_round && product.tokens.max() <= 128) return "is for f32, or more than 128 tokens";
    const auto shapes = narrow_shapes(product);
    if (shapes.empty()) return "needs eight tokens to fit in local memory";
    const bool is_small =
        product.pairs(band_rows).value() <= most_pairs &&
        NarrowShape::from(shapes.front()).cycles(product) <= (may_round ? most_rounded_cycles : most_f32_cycles);
    return is_small ? "" : "is for weights of few rows";
}

std::vector<Launch> narrow(const Call& call, Workspace& workspace) {
    const Product product(call);
    const auto shapes = narrow_shapes(product);
    const NarrowShape shape = NarrowShape::from(workspace.choose("shape", shapes, shapes.front()));
    Launch launch{"nvidia/product/narrow.cl", "narrow", shape.groups(product), link_items, shape.local_bytes(product)};
    product.pass_pairs(launch, band_rows);
    product.pass_activations(launch);
    launch.define("COLUMNS", product.columns.value()).define("TOKENS", shape.tokens).define("GROUP_PAIRS", shape.pairs);
    return {launch.pass("pairs", product.pairs(band_rows))};
}

}  // namespace

Variant narrow_variant() { return {Family::nvidia, "narrow", narrow, narrow_declines}; }

}  // namespace quern::detail::nvidia
