// Products of many tokens on Hopper, whose weights stream through local memory. See kernels/nvidia/streamed/.
#include <algorithm>

#include "ops/src/families/nvidia/product/common.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail::nvidia {
namespace {

/// What the sort can count in local memory.
constexpr std::int64_t most_streamed_experts = 2048;

/// The teams of four warps that multiply, the most tokens of a job, and how many jobs share the columns.
struct StreamedShape {
    std::int64_t teams = 0, tokens = 0, splits = 1;

    /// As one number for tuning, such as 41282 for 4 teams, 128 tokens and 2 splits.
    std::int64_t code() const { return (teams * 1000 + tokens) * 10 + splits; }
    static StreamedShape from(std::int64_t code) { return {code / 10000, code / 10 % 1000, code % 10}; }

    /// Whole stages, of one tile or two.
    std::int64_t split_tiles(const Product& product) const { return round_up(ceil_div(tiles_of(product), splits), 2); }
    std::int64_t pairs() const { return 4 * teams; }
    /// A group starts with equal registers for all items, in eights, and those that fetch then give up most of theirs.
    std::int64_t fetch_registers() const { return teams == 2 ? 40 : teams == 3 ? 56 : 32; }
    std::int64_t team_registers() const {
        return (512 / (teams + 1) / 8 * 8 * (teams + 1) - fetch_registers()) / teams;
    }
};

/// How kernels/nvidia/streamed/rings.cl divides local memory.
struct StreamedRings {
    StreamedRings(const Product& product, const StreamedShape& shape)
        : stage_tiles(block_size(product.w.type) > tile_columns || cell_words(product) <= 6 ? 2 : 1),
          stage_bytes(2 * shape.pairs() * Tiling(product.w.type, stage_tiles * tile_columns, gpu_tiles).slab_bytes()),
          tile_bytes(2 * tile_columns * shape.tokens),
          ticket_bytes(32 + 12 * shape.tokens),
          ticket_places(tiles_of(product) > 8 ? 2 : 3) {
        // Each has a warp that starts its barriers.
        constexpr std::int64_t most_places = 12;
        // Weights come from further away, so they should be further ahead.
        for (;;) {
            const bool is_for_x = 3 * (x_places - 1) < 2 * stage_tiles * weight_places;
            const std::int64_t more_bytes = 16 + (is_for_x ? tile_bytes : stage_bytes);
            if (bytes() + more_bytes > most_hopper_bytes || (is_for_x ? x_places : weight_places) == most_places) break;
            ++(is_for_x ? x_places : weight_places);
        }
        while (bytes() + tile_bytes + 16 <= most_hopper_bytes && x_places < most_places) ++x_places;
    }

    std::int64_t bytes() const {
        return 1024 + 16 + x_places * (tile_bytes + 16) + weight_places * (stage_bytes + 16) +
               ticket_places * (ticket_bytes + 16);
    }

    std::int64_t stage_tiles, stage_bytes, tile_bytes, ticket_bytes;
    std::int64_t ticket_places, x_places = 3, weight_places = 2;
};

bool fits_streamed(const Product& product, const StreamedShape& shape) {
    return (shape.splits - 1) * shape.split_tiles(product) < tiles_of(product) &&
           shape.tokens / 2 + 2 * cell_words(product) + (shape.splits > 1 ? 64 : 34) <= shape.team_registers() &&
           StreamedRings(product, shape).bytes() <= most_hopper_bytes;
}

/// A rough time, by which shapes are ranked. The constants were fitted on an H200.
double streamed_nanoseconds(const Product& product, const StreamedShape& shape) {
    const std::int64_t jobs =
        ceil_div(product.pairs(band_rows).value(), shape.pairs()) * product.busy_tiles(shape.tokens) * shape.splits;
    const auto teams = static_cast<double>(shape.teams), tokens = static_cast<double>(shape.tokens);
    // Decoding is not wholly hidden unless there are many tokens. Two teams also leave gaps.
    const double tile = 8 * teams * std::max(0.335 * tokens, 21 + 0.175 * tokens) * (shape.teams == 2 ? 1.07 : 1);
    const double gathering =
        shape.splits == 1 ? 0 : 1500 + 2.5 * teams * tokens * static_cast<double>(1 + shape.splits);
    return static_cast<double>(ceil_div(jobs, product.call.device.compute_units)) *
           (tile * static_cast<double>(shape.split_tiles(product)) + gathering + 300 + 4 * teams * tokens);
}

/// Those that fit the registers and local memory, best first.
std::vector<std::int64_t> streamed_shapes(const Product& product) {
    std::vector<std::int64_t> codes;
    if (product.routed) {
        // Some experts get several times their share. More than 96 tokens leave four teams too few registers to decode
        // while they multiply.
        const std::int64_t share = product.matrix_tokens();
        const std::int64_t most =
            std::min<std::int64_t>(power_of_two_for(4 * std::max<std::int64_t>(share, 4)), share > 64 ? 128 : 96);
        for (const std::int64_t tokens : {128, 96, 64, 32, 16})
            for (const std::int64_t teams : {4, 3, 2})
                if (const StreamedShape shape{teams, tokens}; tokens <= most && fits_streamed(product, shape))
                    codes.push_back(shape.code());
        return codes;
    }
    std::vector<std::pair<double, std::int64_t>> ranked;
    for (std::int64_t tokens = 32; tokens <= 256; tokens += 8)
        for (const std::int64_t teams : {2, 3, 4})
            for (const std::int64_t splits : {1, 2, 3, 4, 6, 8})
                if (const StreamedShape shape{teams, tokens, splits}; fits_streamed(product, shape))
                    ranked.emplace_back(streamed_nanoseconds(product, shape), shape.code());
    std::ranges::sort(ranked);
    codes.resize(std::min<std::size_t>(ranked.size(), 10));
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = ranked[i].second;
    return codes;
}

std::string streamed_declines(const Call& call) {
    if (auto reason = lacks_engine(call.device, Engine::wgmma); !reason.empty()) return reason;
    const Product product(call);
    if (auto reason = half_declines(product); !reason.empty()) return reason;
    if (product.w.layout->swizzled) return "takes no swizzled weight";
    if (!product.routed && product.tokens.max() <= 128) return "is for more than 128 tokens";
    if (product.routed && product.w.shape[0].value() > most_streamed_experts)
        return fmt::format("is for at most {} experts", most_streamed_experts);
    const std::int64_t most_jobs = product.pairs(band_rows).value() * product.busy_tiles(16);
    if (product.tokens.max() >= 1 << 24 || most_jobs >= 1 << 30) return "is for smaller products";
    const auto shapes = streamed_shapes(product);
    if (shapes.empty()) return "has no room for such weights";
    // Its groups run until no job is left, so slices of them would be no shorter. The margin is for a shared GPU.
    constexpr double margin = 20;
    const double watchdog = call.device.watchdog_seconds;
    const double seconds = 1e-9 * streamed_nanoseconds(product, StreamedShape::from(shapes.front()));
    return watchdog > 0 && margin * seconds > watchdog ? "cannot be cut for the watchdog" : "";
}

/// Rounds each row of x once, however many experts read it.
Launch rounding_launch(const Product& product) {
    Product of_rows = product;
    of_rows.routed = false;
    const Size rows = rows_of(product.x.shape);
    const std::int64_t slices = 8 * tiles_of(product), steps = rows.max() * slices > 1 << 17 ? 3 : 1;
    const std::int64_t team = std::min(power_of_two_for(ceil_div(slices, steps)), link_items);
    const std::int64_t items = product.routed ? link_items : std::max<std::int64_t>(team, 128);
    Launch launch{"nvidia/product/prepare.cl", "prepare", ceil_div(rows, items / team), items,
                  3 * items / warp_items * 4};
    of_rows.pass_activations(launch);
    return define_half_type(launch, product).define("TEAM", team).pass("x_rows", rows);
}

/// Makes the launch that rounds x sort the choices too, and returns the most tiles that they can fill.
Size add_sort(Launch& prepare, Launch& multiply, const Product& product, std::int64_t tokens, Workspace& workspace) {
    const Size tiles = min(product.tokens, (product.tokens + product.w.shape[0] * (tokens - 1)) / tokens);
    prepare.file = "nvidia/streamed/prepare_choices.cl", prepare.function = "prepare_choices";
    prepare.groups = prepare.groups + 1;
    prepare.local_bytes = 4 * (1 + tokens / 4 + most_streamed_experts);
    prepare.define("MOST_EXPERTS", most_streamed_experts).define("TOKENS", tokens).pass("choices", product.tokens);
    // A number that the compiler knows costs no division.
    const Size row_choices = std::get<Size>(multiply.arguments.at("row_choices"));
    prepare.define("ROW_CHOICES", row_choices.is_constant() ? row_choices.to_string() : "(int)a->row_choices");
    prepare.pass("row_choices", row_choices).define("IDS_TYPE", multiply.defines.at("IDS_TYPE"));
    for (const char* name : {"ids", "experts", "fault", "fault_code"})
        prepare.arguments[name] = multiply.arguments.at(name);
    const Address routes = workspace.scratch(8 * product.tokens.max()), heads = workspace.scratch(16 * tiles.max()),
                  count = workspace.scratch(4);
    for (Launch* launch : {&prepare, &multiply})
        launch->pass("routes", routes).pass("tiles", heads).pass("tile_count", count);
    return tiles;
}

/// Each width costs its own copy of the kernel's loop.
void define_widths(Launch& launch, const Product& product, std::int64_t tokens) {
    std::vector<std::string> actions;
    const auto add = [&](std::int64_t width) {
        actions.push_back(fmt::format("action({})", width));
        define_wgmma(launch, width, half_type_for(product), LeftOperand::in_registers, fmt::format("_{}", width));
    };
    const std::int64_t least = !product.routed ? tokens : tokens > 96 ? 32 : 16;
    for (std::int64_t width = least; width < tokens; width += width < 64 ? least : 32) add(width);
    add(tokens);
    launch.define("FOR_EACH_WIDTH(action)", join(actions, " "));
}

std::vector<Launch> streamed(const Call& call, Workspace& workspace) {
    Product product(call);
    const auto shapes = streamed_shapes(product);
    const StreamedShape shape = StreamedShape::from(workspace.choose("shape", shapes, shapes.front()));
    const StreamedRings rings(product, shape);
    std::vector<Launch> launches{rounding_launch(product)};
    product.route(1, workspace, launches);

    Launch multiply{"nvidia/streamed/streamed.cl", "streamed", 0, (shape.pairs() + 4) * warp_items, rings.bytes()};
    multiply.traits = LaunchTraits{.decodes_to_f16 = true};
    product.pass_pairs(multiply, band_rows);
    const Size tiles = product.routed ? add_sort(launches[0], multiply, product, shape.tokens, workspace)
                                      : ceil_div(product.tokens, shape.tokens);
    const Size squares = tiles * ceil_div(product.pairs(band_rows), shape.pairs());
    multiply.groups = min(squares * shape.splits, call.device.compute_units);
    multiply.define("SPLITS", shape.splits);
    if (shape.splits > 1) {
        const std::int64_t shares = squares.max() * shape.pairs();
        multiply.pass("parts", workspace.scratch(shares * shape.splits * 2 * band_rows * shape.tokens * 4));
        multiply.pass("arrivals", workspace.counters(shares));
    }
    multiply.pass("pairs", product.pairs(band_rows)).pass("requests", workspace.counters(1));
    multiply.define("TEAMS", shape.teams).define("TOKENS", shape.tokens).define("STAGE_TILES", rings.stage_tiles);
    multiply.define("FETCH_REGISTERS", shape.fetch_registers()).define("TEAM_REGISTERS", shape.team_registers());
    multiply.define("X_PLACES", rings.x_places).define("WEIGHT_PLACES", rings.weight_places);
    multiply.define("TICKET_PLACES", rings.ticket_places);
    multiply.define("X_WARPS", product.routed && shape.tokens > 16 ? 2 : 1);
    define_widths(multiply, product, shape.tokens);

    const std::int64_t capacity = round_up(rows_of(product.x.shape).max(), 8);
    const Address packed = workspace.scratch(capacity * tiles_of(product) * tile_columns * 2),
                  scales = workspace.scratch(capacity * 4);
    launches.push_back(std::move(multiply));
    for (Launch& launch : launches) {
        launch.define("COLUMNS", product.columns.value());
        launch.pass("packed", packed).pass("scales", scales).pass("capacity", capacity);
    }
    return launches;
}

}  // namespace

bool repays_streaming(const Call& call) {
    constexpr double least_nanoseconds = 15000;
    if (!streamed_declines(call).empty()) return false;
    const Product product(call);
    return streamed_nanoseconds(product, StreamedShape::from(streamed_shapes(product).front())) >= least_nanoseconds;
}

Variant streamed_variant() { return {Family::nvidia, "streamed", streamed, streamed_declines}; }

}  // namespace quern::detail::nvidia
