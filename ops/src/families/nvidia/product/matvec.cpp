// Products of one token.
#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

/// The compute units that one token has, or one choice of an expert when there are fewest.
std::int64_t units_each(const Product& product) {
    return std::max<std::int64_t>(1,
                                  product.call.device.compute_units / std::max<std::int64_t>(1, product.tokens.min()));
}

struct MatvecShape {
    explicit MatvecShape(const Product& product)
        : rounded(has_quants(product.w.type) && product.call.precision != Precision::exact),
          group_pairs(
              std::clamp<std::int64_t>(ceil_div(product.pairs(band_rows).value(), units_each(product)), 1, 256)),
          local_bytes((rounded ? rounded_bytes(product) : tiles_of(product) * 4 * tile_columns) + link_warps * 8 +
                      (link_warps + group_pairs) * band_rows * 8 + codebook_bytes(product)) {}

    bool rounded;
    std::int64_t group_pairs, local_bytes;
};

std::string matvec_declines(const Call& call) {
    const Product product(call);
    if (auto reason = common_declines(product, 70); !reason.empty()) return reason;
    if (product.routed ? product.matrix_tokens() > 1 : product.tokens != 1) return "is for one token";
    return MatvecShape(product).local_bytes > local_bytes(call.device) ? "needs x to fit in local memory" : "";
}

std::vector<Launch> matvec(const Call& call, Workspace& workspace) {
    Product product(call);
    std::vector<Launch> launches;
    product.route(1, workspace, launches);
    const MatvecShape shape(product);
    Launch launch{.file = "nvidia/product/matvec.cl",
                  .function = "matvec",
                  .groups = product.tokens * ceil_div(product.pairs(band_rows), shape.group_pairs),
                  .local_bytes = shape.local_bytes};
    pass_sweep(launch, product, workspace, shape.group_pairs, tiles_of(product));
    const bool watches = product.x.type == f32 && has_aligned_rows(product.x, 4) && !product.routed;
    LaunchTraits& traits = launch.traits.to_change();
    if (watches) traits.watched = {"x"};
    traits.stores_once = product.result == f32;
    traits.streams_weights = !product.routed;
    define_early_operands(launch, product);
    // A longer gain would take the registers that the weights need.
    const bool holds_gain = product.norm.gain && is_settled(workspace, *product.in.gain) && tiles_of(product) <= 32;
    launch.define("EARLY_GAIN", holds_gain);
    launch.define("WATCHES_X", watches).define("DOTS_BY_MMA", call.device.compute_capability >= 80);
    return {launch.define("ROUNDED", shape.rounded)};
}

}  // namespace

Variant matvec_variant() { return {Family::nvidia, "matvec", matvec, matvec_declines}; }

}  // namespace quern::detail::nvidia
