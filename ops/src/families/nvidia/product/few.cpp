// Products of a few tokens.
#include <algorithm>

#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

std::string few_declines(const Call& call) {
    const Product product(call);
    if (auto reason = half_declines(product); !reason.empty()) return reason;
    if (product.routed) return product.matrix_tokens() > 4 ? "is for at most 4 tokens an expert" : "";
    // Each eight tokens read the weights again. For small weights that costs less than the step that prepares a GEMM's
    // x.
    constexpr std::int64_t most_tokens = 32, most_tile_reads = 6000;
    const std::int64_t tile_reads = product.busy_tiles(8) * product.pairs(band_rows).value() * tiles_of(product);
    const bool is_small = product.tokens.max() <= most_tokens && tile_reads <= most_tile_reads;
    return product.tokens.max() <= 8 || is_small ? "" : "is for at most 8 tokens, or 32 with small weights";
}

std::vector<Launch> few(const Call& call, Workspace& workspace) {
    // The sizes of the types in the kernel.
    constexpr std::int64_t tile_bytes = 2208, slot_bytes = 512;
    Product product(call);
    const std::int64_t other_bytes = link_warps * slot_bytes + 80 + codebook_bytes(product);
    const std::int64_t room = local_bytes(call.device) - other_bytes;
    const std::int64_t least_splits = ceil_div(tiles_of(product), std::min<std::int64_t>(32, room / 2 / tile_bytes));
    // With few weights for each group, fetching x is most of its time.
    const bool is_small =
        !product.routed && product.pairs(band_rows).value() * tiles_of(product) <= 128 * call.device.compute_units;
    const std::int64_t usual_splits =
        least_splits * (is_small ? std::clamp<std::int64_t>(tiles_of(product) / 8 / least_splits, 1, 4) : 1);
    const std::int64_t wanted_splits =
        workspace.choose("splits", {least_splits, 2 * least_splits, 3 * least_splits, 4 * least_splits}, usual_splits);

    const std::int64_t splits = ceil_div(tiles_of(product), ceil_div(tiles_of(product), wanted_splits)),
                       tiles = ceil_div(tiles_of(product), splits);
    const std::int64_t pairs = product.pairs(band_rows).value();
    // The number of experts in use is unknown, so their groups come in several waves, of which the last matters less.
    const std::int64_t wanted_runs = (product.routed ? 4 : 1) * call.device.compute_units / splits /
                                     std::max<std::int64_t>(1, product.busy_tiles(8));
    const std::int64_t group_pairs = std::clamp<std::int64_t>(ceil_div(pairs, std::max<std::int64_t>(1, wanted_runs)),
                                                              1, (room - tiles * tile_bytes) / slot_bytes);
    std::vector<Launch> launches;
    product.route(8, workspace, launches);
    const bool has_token_tiles = product.routed || product.tokens.max() > 8;
    const Size runs = ceil_div(pairs, group_pairs) * (has_token_tiles ? ceil_div(product.tokens, 8) : 1);

    Launch launch{.file = "nvidia/product/few.cl",
                  .function = "few",
                  .groups = runs * splits,
                  .local_bytes = tiles * tile_bytes + group_pairs * slot_bytes + other_bytes};
    pass_sweep(launch, product, workspace, group_pairs, tiles);
    define_half_type(launch, product).define("SPLITS", splits).define("TOKEN_TILES", has_token_tiles);
    if (splits > 1)
        launch.pass("parts", workspace.scratch(runs.max() * splits * (group_pairs * slot_bytes + 32)))
            .pass("arrivals", workspace.counters(runs.max()));
    launch.traits = LaunchTraits{.chainable = !product.routed, .decodes_to_f16 = true};
    launches.push_back(std::move(launch));
    return launches;
}

}  // namespace

Variant few_variant() { return {Family::nvidia, "few", few, few_declines}; }

}  // namespace quern::detail::nvidia
