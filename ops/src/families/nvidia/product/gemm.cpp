// Products of many tokens, on tensor cores.
#include <algorithm>

#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

struct GemmShape {
    std::int64_t warps = 0, tokens = 0, splits = 0;

    /// As one number for tuning, such as 1612802 for 16 warps, 128 tokens and 2 splits.
    std::int64_t code() const { return (warps * 1000 + tokens) * 100 + splits; }
    static GemmShape from(std::int64_t code) { return {code / 100000, code / 100 % 1000, code % 100}; }

    std::int64_t depth(const Product& product) const { return tokens <= 32 && cell_words(product) < 8 ? 4 : 2; }
    std::int64_t groups(const Product& product) const {
        return ceil_div(product.pairs(band_rows).value(), warps) * product.busy_tiles(tokens) * splits;
    }
    /// Whether it can be a link of a persistent kernel. More tokens would leave it too few registers there.
    bool is_link(const Product& product) const {
        return !product.routed && warps == link_warps && tokens <= 32 &&
               groups(product) <= product.call.device.compute_units;
    }

    std::int64_t split_tiles(const Product& product) const {
        return round_up(ceil_div(tiles_of(product), splits), depth(product));
    }
    std::int64_t registers(const Product& product) const {
        return tokens / 2 + 2 * depth(product) * cell_words(product) + 44;
    }
    std::int64_t buffers(Engine engine) const {
        return engine == Engine::mma ? 3 : tokens <= 32 ? 8 : tokens <= 128 ? 6 : 5;
    }
    std::int64_t local_bytes(Engine engine) const { return buffers(engine) * (tokens * 128 + 16) + 1024 + 16; }
};

/// A rough time in clock cycles, by which shapes are ranked. The constants were fitted on Hopper.
double estimated_cycles(const Product& product, const GemmShape& shape) {
    const std::int64_t units = product.call.device.compute_units, groups = shape.groups(product);
    const std::int64_t matrix_tiles = ceil_div(product.matrix_tokens(), shape.tokens);
    const std::int64_t resident = std::min(ceil_div(groups, units), 2048 / shape.warps / shape.registers(product));
    const auto warps = static_cast<double>(shape.warps * resident), tokens = static_cast<double>(shape.tokens);
    const double busy = std::min(1.0, static_cast<double>(groups) / static_cast<double>(units));

    // One tile, on one compute unit.
    const double multiplying = warps * (tokens + 25), decoding = 900 + 38 * warps;
    const double reading_x = tokens * static_cast<double>(resident) * 256 / 26 * busy;
    const double reading_weights =
        warps * static_cast<double>(cell_words(product)) * 256 / 15 * busy / static_cast<double>(matrix_tiles);
    const double tile = std::max({multiplying, decoding, reading_x, reading_weights});

    const double gathering = shape.splits == 1 ? 0 : 3000 + warps * tokens * static_cast<double>(1 + shape.splits) * 2;
    const double ends = 3000 + warps * tokens * 3 + gathering;
    // Two launches, and another for the persistent kernel that they interrupt.
    const double launching = shape.is_link(product) ? 0 : 20000;
    return launching + static_cast<double>(ceil_div(groups, units * resident)) *
                           (tile * static_cast<double>(shape.split_tiles(product)) + ends);
}

/// Those that fit the registers and local memory, best first.
std::vector<std::int64_t> gemm_shapes(const Product& product, Engine engine) {
    // Some experts get more than their share.
    const std::int64_t most_tokens = product.matrix_tokens() * (product.routed ? 2 : 1);
    const auto all_tokens = power_of_two_for(std::clamp<std::int64_t>(most_tokens, 8, 256));
    std::vector<std::pair<double, std::int64_t>> ranked;
    for (std::int64_t tokens = std::min<std::int64_t>(all_tokens, 64); tokens <= all_tokens; tokens *= 2)
        for (const std::int64_t warps : {4, 8, 12, 16})
            for (const std::int64_t splits : {1, 2, 3, 4, 6, 7, 8}) {
                const GemmShape shape{warps, tokens, splits};
                const bool every_split_has_work = (splits - 1) * shape.split_tiles(product) < tiles_of(product);
                if (shape.registers(product) <= std::min<std::int64_t>(255, 2048 / warps) && every_split_has_work &&
                    shape.local_bytes(engine) <= local_bytes(product.call.device))
                    ranked.emplace_back(estimated_cycles(product, shape), shape.code());
            }
    std::ranges::stable_sort(ranked, {}, [](const auto& shape) { return shape.first; });
    std::vector<std::int64_t> codes(std::min<std::size_t>(ranked.size(), 12));
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = ranked[i].second;
    return codes;
}

std::string gemm_declines(const Call& call, Engine engine) {
    if (auto reason = lacks_engine(call.device, engine); !reason.empty()) return reason;
    const Product product(call);
    if (engine == Engine::wgmma && !product.routed && repays_streaming(call)) return "is for smaller products";
    return half_declines(product);
}

std::vector<Launch> gemm(const Call& call, Workspace& workspace, Engine engine) {
    Product product(call);
    const auto shapes = gemm_shapes(product, engine);
    const GemmShape shape = GemmShape::from(workspace.choose("shape", shapes, shapes.front()));
    std::vector<Launch> launches;
    product.route(shape.tokens, workspace, launches);

    const bool is_link = shape.is_link(product);
    const auto items =
        power_of_two_for(std::clamp(8 * tiles_of(product), is_link ? link_items : warp_items, link_items));

    const std::int64_t depth = shape.depth(product) > 2 ? workspace.choose("depth", {2, 4}, 4) : 2;
    Launch prepare{"nvidia/product/prepare.cl", "prepare", product.tokens, items, 3 * items / warp_items * 4};
    prepare.traits = LaunchTraits{.chainable = is_link};
    product.pass_activations(prepare.define("TEAM", items).pass("x_rows", product.tokens));
    define_half_type(prepare, product).define("SWIZZLED", product.w.layout->swizzled);

    const Size squares = ceil_div(product.pairs(band_rows), shape.warps) * ceil_div(product.tokens, shape.tokens);
    Launch multiply{"nvidia/product/gemm.cl", "gemm", squares * shape.splits, shape.warps * warp_items,
                    shape.local_bytes(engine)};
    multiply.traits = LaunchTraits{.chainable = is_link, .decodes_to_f16 = true};
    product.pass_pairs(multiply, band_rows);
    multiply.define("TOKENS", shape.tokens)
        .define("SPLITS", shape.splits)
        .define("DEPTH", depth)
        .define("BUFFERS", shape.buffers(engine))
        .define("IS_LINK", is_link);
    define_half_type(multiply, product)
        .define("ENGINE_FILE",
                engine == Engine::wgmma ? "\"nvidia/product/gemm_wgmma.cl\"" : "\"nvidia/product/gemm_mma.cl\"");
    if (engine == Engine::wgmma)
        define_wgmma(multiply, shape.tokens, half_type_for(product), LeftOperand::in_registers);
    if (shape.splits > 1) {
        multiply.pass("parts",
                      workspace.scratch(squares.max() * shape.splits * shape.warps * 2 * band_rows * shape.tokens * 4));
        multiply.pass("arrivals", workspace.counters(squares.max()));
    }

    const std::int64_t capacity = round_up(product.tokens.max(), shape.tokens);
    const Address packed = workspace.scratch(capacity * tiles_of(product) * tile_columns * 2),
                  scales = workspace.scratch(capacity * 4);
    for (Launch* launch : {&prepare, &multiply})
        launch->define("COLUMNS", product.columns.value())
            .pass("packed", packed)
            .pass("scales", scales)
            .pass("capacity", capacity);
    launches.push_back(std::move(prepare));
    launches.push_back(std::move(multiply));
    return launches;
}

}  // namespace

Variant gemm_variant(std::string name, Engine engine) {
    return {Family::nvidia, std::move(name),
            [=](const Call& call, Workspace& workspace) { return gemm(call, workspace, engine); },
            [=](const Call& call) { return gemm_declines(call, engine); }};
}

}  // namespace quern::detail::nvidia
