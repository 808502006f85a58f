// Shapes the launches of kernels/generic/product/gemm.cl.
#include <algorithm>
#include <array>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/product/tile.hpp"

namespace quern::detail {
namespace {

/// `across` by `down` items, each with `item_sums` rows for `item_tokens` tokens.
struct TileShape {
    std::int64_t across = 0, down = 0, item_sums = 0, item_tokens = 0;

    std::int64_t items() const { return across * down; }
    std::int64_t band_rows() const { return across * item_sums / 2; }
    std::int64_t tokens() const { return down * item_tokens; }
    std::int64_t local_bytes(Arithmetic arithmetic) const {
        if (arithmetic == Arithmetic::floats) return (2 * band_rows() + tokens()) * 32 * 4;
        // A row has its pieces and up to four factors.
        return 2 * band_rows() * (arithmetic == Arithmetic::bytes ? 48 : 68) + tokens() * rounded_block_bytes;
    }
    bool fits(const Capabilities& device, Arithmetic arithmetic) const {
        return items() <= device.max_group_size && local_bytes(arithmetic) <= local_room(device);
    }

    /// As one number for tuning, such as 3204416 for 32 by 4 items with 4 rows for 16 tokens.
    std::int64_t code() const { return ((across * 100 + down) * 10 + item_sums) * 100 + item_tokens; }
    static TileShape from(std::int64_t code) { return {code / 100000, code / 1000 % 100, code / 100 % 10, code % 100}; }
};

TileShape usual_float_tile(const Product& product) {
    const Capabilities& device = product.call.device;
    const auto rows_in = [&](std::int64_t band_rows) { return product.pairs(band_rows).max() * band_rows; };
    const bool few_tokens = product.routed && product.matrix_tokens() < 256;
    // More than a fifth of the larger tiles' rows would lie past the last.
    const bool few_rows = 5 * rows_in(32) < 4 * rows_in(64);
    const bool few_groups = (product.pairs(64) * ceil_div(product.tokens, 128)).max() < device.compute_units;
    const std::int64_t side = device.kind == DeviceKind::cpu || few_tokens || few_rows || few_groups ? 8 : 16;
    TileShape tile = item_registers(device) > 128 ? TileShape{side, side, 8, 8} : TileShape{side, 16, 8, 4};
    while (tile.across > 1 && !tile.fits(device, Arithmetic::floats)) tile.across /= 2, tile.down /= 2;
    while (tile.down > 1 && !tile.fits(device, Arithmetic::floats)) tile.down /= 2;
    return tile;
}

TileShape usual_rounded_tile(const Product& product, Arithmetic arithmetic) {
    const Capabilities& device = product.call.device;
    // Two groups of 64 tokens cover for each other's barriers, and fill a device more evenly than one of 128.
    const std::int64_t tokens = product.matrix_tokens() <= 32 ? 32 : 64, registers = item_registers(device);
    // Halves need a second sum beside each.
    const std::int64_t most_sums = registers / (arithmetic == Arithmetic::bytes ? 4 : 8);
    // In int8, a row takes registers for its bytes, and for the dots and factors of each scale.
    const bool has_wide_rows = arithmetic == Arithmetic::bytes && has_two_scales(product.w.type);
    TileShape tile{32, 0, registers > (has_wide_rows ? 128 : 64) ? 4 : 2, 0};
    tile.item_tokens = std::min(most_sums / tile.item_sums, tokens / 4);
    tile.down = std::min<std::int64_t>(tokens / tile.item_tokens, 8);
    while (tile.down > 1 && !tile.fits(device, arithmetic)) tile.down /= 2;
    return tile;
}

TileShape choose_tile(const Product& product, Workspace& workspace, Arithmetic arithmetic) {
    static constexpr auto for_floats =
        std::to_array<TileShape>({{16, 16, 8, 8}, {8, 8, 8, 8}, {16, 16, 8, 4}, {8, 16, 8, 4}});
    static constexpr auto for_blocks = std::to_array<TileShape>(
        {{32, 8, 4, 16}, {32, 4, 4, 16}, {32, 8, 4, 8}, {32, 4, 4, 8}, {32, 8, 4, 4}, {32, 8, 2, 8}, {32, 8, 2, 4}});
    const bool is_float = arithmetic == Arithmetic::floats;
    const TileShape usual = is_float ? usual_float_tile(product) : usual_rounded_tile(product, arithmetic);
    std::vector codes{usual.code()};
    for (const TileShape& tile : is_float ? std::span<const TileShape>(for_floats) : for_blocks)
        if (tile.code() != usual.code() && tile.fits(product.call.device, arithmetic)) codes.push_back(tile.code());
    return TileShape::from(workspace.choose("tile", codes, usual.code()));
}

/// Whether the registers hold a step of both operands beside the sums and what is being multiplied.
bool has_room_to_prefetch(const Product& product, const TileShape& tile, Arithmetic arithmetic) {
    const std::int64_t weights = ceil_div(2 * tile.band_rows(), tile.items()) * group_registers(product);
    const std::int64_t sums = tile.item_sums * tile.item_tokens;
    // A square of f32 has 16 values, and the addresses of four tokens.
    const std::int64_t step = arithmetic == Arithmetic::floats
                                  ? ceil_div(2 * tile.tokens(), tile.items()) * 24
                                  : ceil_div(tile.tokens() * rounded_block_bytes / 16, tile.items()) * 4;
    const std::int64_t operands = arithmetic == Arithmetic::floats  ? 24
                                  : arithmetic == Arithmetic::bytes ? 10 * tile.item_sums + 16
                                                                    : sums + 4 * tile.item_sums + 8;
    return weights + step + sums + operands + 24 <= item_registers(product.call.device);
}

/// How far the loop in f32 is unrolled. AMD's compiler loads all operands of such a stretch before it multiplies any.
std::int64_t columns_at_once(const Capabilities& device) {
    return item_registers(device) > 128 && !device.amd_builtins ? 8 : 2;
}

/// Those of x, or with experts its places.
Size rows_to_round(const Product& product) { return product.is_batched() ? rows_of(product.x.shape) : product.tokens; }

/// Adds the launch that norms and rounds x, and passes its result to the one that multiplies.
void round_tokens(const Product& product, Arithmetic arithmetic, std::int64_t tile_tokens, Workspace& workspace,
                  std::vector<Launch>& launches, Launch& multiply) {
    const Capabilities& device = product.call.device;
    const std::int64_t items = group_size_for(device, 256), team_size = product.columns.max() < 2048 ? 32 : items;
    const Size rows = rows_to_round(product);
    Launch round{"generic/product/round_tokens.cl", "round_tokens", ceil_div(rows, items / team_size), items,
                 4 * items};
    product.pass_activations(round);
    round.define("TEAM_SIZE", team_size).pass("x_rows", rows).pass("columns", product.columns);
    Features features = features_for(device, arithmetic, items);
    features.integer_dots = false;
    use_features(round, device, features);

    // The last tile reads past the last token.
    const std::int64_t capacity = rows.max() + tile_tokens;
    const Address rounded = workspace.scratch(capacity * ceil_div(product.columns.max(), 32) * rounded_block_bytes);
    for (Launch* launch : {&round, &multiply}) launch->pass("rounded", rounded).pass("capacity", capacity);
    launches.push_back(std::move(round));
}

/// If the tiles of the last launch can be too few to fill the device, or too long, lets several groups share the
/// columns of each. `tiles` has what `pass_tiles` gave that launch.
void split_sums(std::vector<Launch>& launches, const Launch& tiles, const Product& product, Workspace& workspace,
                const TileShape& tile) {
    // A compute unit has the registers for so many items. Shorter shares would not repay the launch that adds them.
    constexpr std::int64_t resident_items = 256, least_columns = 96;
    const Capabilities& device = product.call.device;
    // Beyond that, more groups even out the last wave and cover for each other's waits. That repays only long shares.
    constexpr std::int64_t waves = 3, long_columns = 1024;
    const std::int64_t resident = device.compute_units * std::min<std::int64_t>(resident_items / tile.items(), 8);
    const std::int64_t least = least_splits_of(device, product.columns.max());
    const std::int64_t wanted = std::max(resident, least > 1 ? least * tiles.groups.max() : 0);
    const std::int64_t plenty = std::max(wanted, waves * resident);
    const auto splits_for = [&](const Size& groups) {
        const auto up_to = [&](std::int64_t all_groups, std::int64_t share) {
            return min(product.columns.max() / share, all_groups / at_least_one(groups));
        };
        // A Size has no maximum of its own.
        return at_least_one(0 - min(0 - up_to(wanted, least_columns), 0 - up_to(plenty, long_columns)));
    };
    const std::int64_t most = splits_for(tiles.groups.min()).value();
    if (most < 2 || device.kind == DeviceKind::cpu || product.routed) return;

    const Size splits = splits_for(tiles.groups);
    const std::int64_t places = tile.band_rows() * tile.tokens();
    const Address parts = workspace.scratch(std::min(plenty, most * tiles.groups.max()) * places * 8);
    Launch& multiply = launches.back();
    Launch add = spread(device, "generic/product/add_splits.cl", "add_splits",
                        min(tiles.groups, plenty) * places * min(splits - 1, 1));
    add.defines.insert(tiles.defines.begin(), tiles.defines.end());
    add.arguments.insert(tiles.arguments.begin(), tiles.arguments.end());
    for (Launch* launch : {&multiply, &add}) launch->pass("splits", splits).pass("parts", parts);
    multiply.define("SPLIT", 1).groups = tiles.groups * splits;
    launches.push_back(std::move(add));
}

}  // namespace

std::string rounded_gemm_objection(const Product& product) {
    const Capabilities& device = product.call.device;
    if (!TileShape{32, 2, 4, 16}.fits(device, Arithmetic::halves)) return "needs groups of 64 items and 12 KiB";
    if (product.columns.max() == 0) return "needs at least one column";
    std::int64_t rows = 0;
    for (const Operand* w : product.in.weights) rows += w->shape[w->rank() - 2].max();
    // Rounding a value costs about as much as 30 of its products save, and writing out patches more.
    if (rows < (product.has_patches() ? 256 : 128)) return "is for weights with more rows";

    // The mat-vec reads the weights again for every 8 tokens, but needs one launch where this may need three.
    const bool is_small = rows <= (std::int64_t{1} << 21) / product.columns.max() && !product.routed;
    const bool has_few_tokens = product.matrix_tokens() <= (product.routed ? 4 : is_small ? 32 : 8);
    if (has_few_tokens) return "is for more tokens";

    // Each expert may leave a tile nearly empty.
    const std::int64_t places = rows_to_round(product).max() + 128 * (product.routed ? product.w.shape[0].max() : 1);
    const std::int64_t token_bytes = ceil_div(product.columns.max(), 32) * rounded_block_bytes;
    if (places > device.max_allocation_bytes / token_bytes) return "would need too much memory for the rounded x";
    return product.lacks_room_for_patches(places * token_bytes);
}

std::vector<Launch> generic_gemm(const Call& call, Workspace& workspace, Arithmetic arithmetic) {
    Product product(call);
    const TileShape tile = choose_tile(product, workspace, arithmetic);
    std::vector<Launch> launches;
    product.route(tile.tokens(), workspace, launches);
    Launch tiles{"generic/product/gemm.cl", "gemm", 0, tile.items(), tile.local_bytes(arithmetic)};
    pass_tiles(tiles, product, product.x, tile.band_rows(), tile.tokens());

    Launch multiply = tiles;
    if (arithmetic == Arithmetic::floats) {
        product.pass_normed_apart(multiply, workspace, launches);
        multiply.define("COLUMNS_AT_ONCE", columns_at_once(call.device));
    } else {
        round_tokens(product, arithmetic, tile.tokens(), workspace, launches, multiply);
    }
    multiply.define("ARITHMETIC_FILE", arithmetic == Arithmetic::floats   ? "\"generic/product/gemm_floats.cl\""
                                       : arithmetic == Arithmetic::halves ? "\"generic/product/gemm_halves.cl\""
                                                                          : "\"generic/product/gemm_bytes.cl\"");
    multiply.define("ACROSS", tile.across).define("ITEM_SUMS", tile.item_sums).define("ITEM_TOKENS", tile.item_tokens);
    multiply.define("PREFETCH", has_room_to_prefetch(product, tile, arithmetic));
    launches.push_back(use_features(multiply, call.device, features_for(call.device, arithmetic, 1)));
    split_sums(launches, tiles, product, workspace, tile);
    return launches;
}

}  // namespace quern::detail
