#include "ops/src/families/nvidia/product/common.hpp"

#include <algorithm>

#include "ops/src/defs/elementwise/elementwise.hpp"
#include "runtime/src/formats/tiling.hpp"

namespace quern::detail::nvidia {

std::string common_declines(const Product& product, int least_capability) {
    // An item keeps its part of a token in registers.
    constexpr std::int64_t most_columns = 32768;
    if (auto reason = needs_capability(product.call.device, least_capability); !reason.empty()) return reason;
    if (product.has_patches()) return "gathers no patches";
    const Layout layout = product.w.layout->swizzled ? swizzled_tiles : gpu_tiles;
    if (auto reason = product.lacks_tiles(layout); !reason.empty()) return reason;
    return product.columns.value() > most_columns ? fmt::format("is for at most {} columns", most_columns) : "";
}

std::string half_declines(const Product& product) {
    if (auto reason = common_declines(product, 80); !reason.empty()) return reason;
    return product.call.precision == Precision::exact || product.w.type == f32 ? "rounds x to 16 bits" : "";
}

std::int64_t tiles_of(const Product& product) { return ceil_div(product.columns.value(), tile_columns); }
std::int64_t rounded_bytes(const Product& product) { return round_up(tiles_of(product), 2) * 320; }
std::int64_t cell_words(const Product& product) { return Tiling(product.w.type, 256, {}).row_bytes() / 32 + 1; }
std::int64_t codebook_bytes(const Product& product) {
    return std::ssize(Tiling(product.w.type, 0, gpu_tiles).preface());
}

Type half_type_for(const Product& product) { return product.w.type == bf16 ? bf16 : f16; }

Launch& define_half_type(Launch& launch, const Product& product) {
    const std::string_view name = name_of(half_type_for(product));
    return launch.define("HALF_TYPE", name).define("HALF_NAME", fmt::format("\"{}\"", name));
}

void define_early_operands(Launch& launch, const Product& product) {
    std::vector<std::string> inputs{"first"};
    if (product.paired) inputs.emplace_back("second");
    std::string loads;
    for (int k = 0; k < product.operands; ++k) {
        inputs.push_back(fmt::format("operands.values[{}]", k));
        loads += product.operand_code(k) + ", ";
    }
    launch.define("OPERAND_LOADS", loads + "0").define("EPILOGUE_OF_VALUES", Expression(product.epilogue).code(inputs));
}

void pass_sweep(Launch& launch, const Product& product, Workspace& workspace, std::int64_t group_pairs,
                std::int64_t tiles) {
    // As many tiles in flight as the registers hold, unless that would leave warps without work.
    // Floats, even of 8 bits, spill with more than one.
    const std::int64_t most_tiles =
        has_quants(product.w.type) ? std::clamp<std::int64_t>(28 / cell_words(product), 1, 4) : 1;
    std::int64_t usual = std::min(most_tiles, ceil_div(group_pairs * tiles, link_warps));
    // Formats of under four bits wait for their decoding and not for memory, so even shares matter more.
    const auto warp_tiles = [&](std::int64_t batch) {
        return ceil_div(group_pairs * ceil_div(tiles, batch), link_warps) * batch;
    };
    if (usual > 2 && cell_words(product) <= 4 && warp_tiles(2) < warp_tiles(usual)) usual = 2;
    std::vector<std::int64_t> batches{1, 2, 3, 4};
    // If the registers can hold all of a warp's tiles, it never waits for memory a second time. Formats of few bits,
    // and floats of 8, need the registers for decoding.
    const bool is_plain = has_quants(product.w.type) ? cell_words(product) > 4 : cell_words(product) > 16;
    if (product.tokens.max() == 1 && is_plain && group_pairs <= link_warps && tiles <= 64) {
        const std::int64_t all = ceil_div(tiles, link_warps / group_pairs);
        if (all > usual && 2 * all * cell_words(product) <= 72) usual = all;
        if (usual > 4) batches.push_back(usual);
    }
    launch.group_size = link_items;
    launch.traits.to_change().chainable = true;
    product.pass_pairs(launch, band_rows);
    product.pass_activations(launch);
    launch.define("COLUMNS", product.columns.value())
        .define("HAS_NORM_BIAS", product.norm.bias)
        .define("GROUP_PAIRS", group_pairs)
        .define("BATCH_TILES", workspace.choose("tiles", batches, usual))
        .pass("pairs", product.pairs(band_rows));
}

}  // namespace quern::detail::nvidia
