// Attention on tensor cores. kernels/nvidia/attention/attention.cl says how its work is shared out.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/attention/call.hpp"
#include "ops/src/families/nvidia/family.hpp"
#include "ops/src/families/nvidia/rounded_rows.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

/// A `link` is the engine `mma` in the shape of a persistent kernel's link.
enum class AttentionEngine : std::uint8_t { wgmma, mma, link };

constexpr std::int64_t most_link_rows = 128, link_group_warps = nvidia::link_items / nvidia::warp_items;
/// Joining shares of the keys costs about as much as this many.
constexpr std::int64_t least_share = 256;

/// What one group takes at a time.
struct TileShape {
    std::int64_t warps = 0, keys = 0, slice_width = 0;
};

struct TiledAttention : Attention {
    TiledAttention(const Call& of, AttentionEngine by)
        : Attention(of),
          call(of),
          engine(by),
          rows(queries * sharing()),
          scaled(k.type == f32 || v.type == f32 || of.precision == Precision::exact),
          parts(scaled && of.precision != Precision::fastest ? 2 : 1) {}

    bool by_wgmma() const { return engine == AttentionEngine::wgmma; }
    bool is_link() const { return engine == AttentionEngine::link; }
    std::int64_t slices(const TileShape& shape) const { return ceil_div(value_width, shape.slice_width); }
    /// Whether a launch scales the tiles once, for many groups. Each sequence gets its own, also of keys that all
    /// share, and a plan must not fail to fit for their sake.
    bool is_packed() const {
        if (!scaled || !in_order() || rows.max() <= 512) return false;
        const std::int64_t key_bytes = key_heads * (key_width + value_width) * parts * 2;
        return (batches * keys).max() <= call.device.memory_bytes / 16 / key_bytes;
    }
    /// The warps that have the same rows.
    std::int64_t row_warps(const TileShape& shape) const { return is_link() && shape.slice_width % 16 == 0 ? 2 : 1; }
    /// The 16 bits in which the tensor cores take k or v.
    std::string half_type(const Operand& x) const { return !scaled && x.type == bf16 ? "bf16" : "f16"; }

    // These follow the kernels' layouts.
    std::int64_t tile_bytes(const TileShape& shape) const {
        if (!scaled) return (round_up(key_width, 64) + round_up(shape.slice_width, 64)) * shape.keys * 2;
        return round_up(parts * (key_width + shape.slice_width) / 8 * (16 * shape.keys + 16) + 8, 128);
    }
    std::int64_t scaling_bytes(const TileShape& shape) const {
        return tile_bytes(shape) + shape.keys * (bytes_of(k.type, key_width) + bytes_of(v.type, shape.slice_width)) +
               128;
    }
    std::int64_t query_bytes(const TileShape& shape) const {
        return by_wgmma() ? shape.warps * 16 * parts * round_up(key_width, 16) * 2 : 0;
    }
    std::int64_t local_bytes(const TileShape& shape) const {
        const std::int64_t alignment = by_wgmma() && !scaled ? 1024 : 0;
        return alignment + query_bytes(shape) +
               std::max(2 * tile_bytes(shape) + (is_packed() ? 128 : 0), scaled ? scaling_bytes(shape) : 0);
    }

    /// Of an item, roughly. It has in turn the rows that it scales, the scores, and the weights with a tile's own sums.
    std::int64_t registers(const TileShape& shape) const {
        const std::int64_t query = by_wgmma() ? 0 : parts * key_width / 4;
        const std::int64_t sums = shape.slice_width / 2 / row_warps(shape);
        const std::int64_t values = shape.keys * (key_width + shape.slice_width);
        const std::int64_t scaling = scaled && !is_packed() ? values / shape.warps / nvidia::warp_items : 0;
        return 28 + query + sums +
               std::max({scaling, shape.keys * 5 / 8, parts * shape.keys / 4 + (scaled ? sums : 0)});
    }
    /// How many groups a compute unit can hold, up to 16 warps.
    std::int64_t residents(const TileShape& shape) const {
        const std::int64_t room = by_wgmma() ? nvidia::most_hopper_bytes : nvidia::local_bytes(call.device);
        if (registers(shape) > 255) return 0;
        return std::min(room / local_bytes(shape), 2048 / shape.warps / std::max<std::int64_t>(registers(shape), 128));
    }

    /// The tiles that four more warps keep on their way, or zero if the group has no such warps. They repay their
    /// registers where a group has a compute unit to itself, and many keys.
    std::int64_t fetched_tiles(const TileShape& shape) const {
        const bool is_copied = by_wgmma() && !scaled && is_float(k.type) && is_float(v.type);
        if (!is_copied || shape.warps != 8 || residents(shape) != 1 || keys_in_reach().max() < least_share) return 0;
        if (registers(shape) > 216) return 0;
        return std::min<std::int64_t>((nvidia::most_hopper_bytes - fetching_bytes(shape, 0)) / tile_bytes(shape), 4);
    }
    std::int64_t fetching_bytes(const TileShape& shape, std::int64_t tiles) const {
        return 1024 + query_bytes(shape) + tiles * tile_bytes(shape) + 128;
    }

    /// The least shape that has the widest slices, if there is one. Each slice computes the scores again.
    std::optional<TileShape> least_shape() const {
        const std::int64_t unit = is_quantized(v.type) ? 32 : 8, units = value_width / unit;
        for (std::int64_t count = ceil_div(value_width, 256); count <= (is_link() ? 1 : 8); ++count) {
            const TileShape shape{is_link() ? link_group_warps : 4, is_link() ? 32 : 16, ceil_div(units, count) * unit};
            if (residents(shape) > 0) return shape;
        }
        return {};
    }

    const Call& call;
    AttentionEngine engine;
    /// Of q, that share a head of keys.
    Size rows;
    /// Whether tiles have scales, and into how many 16-bit parts each value is split.
    bool scaled;
    std::int64_t parts;
};

std::string link_declines(const TiledAttention& attention) {
    const std::int64_t units = attention.call.device.compute_units;
    const Size jobs = attention.batches * attention.key_heads;
    // A link's groups take several jobs in turn, which suits only short ones.
    const std::int64_t most_jobs = attention.keys.max() <= 32 ? 8 * units : units;
    const std::int64_t most_rows = attention.scaled ? 32 * attention.sharing() : most_link_rows;
    const bool is_small = attention.rows.max() <= std::min(most_rows, most_link_rows) && jobs.max() <= most_jobs;
    return is_small && attention.rows.min() > 0 && jobs.min() > 0 ? "" : "is for a few tokens";
}

/// A result that is wanted woven is for a link. On few keys, to leave the persistent kernel costs more than wgmma
/// gains.
bool stays_among_links(const Call& call) {
    const auto& rounding = call.outputs[0].layout->rounding;
    const TiledAttention link(call, AttentionEngine::link);
    const Size jobs = link.batches * link.key_heads;
    return rounding && rounding->woven && link.keys.max() <= 2 * least_share && link.least_shape() &&
           link.value_width % (2 * Rounding::group_columns) == 0 && link.rows.min() > 0 && jobs.min() > 0 &&
           ceil_div(link.rows.max(), most_link_rows) * jobs.max() <= call.device.compute_units;
}

std::string tiled_declines(const Call& call, AttentionEngine engine) {
    const TiledAttention attention(call, engine);
    const auto instructions = attention.by_wgmma() ? nvidia::Engine::wgmma : nvidia::Engine::mma;
    if (auto reason = nvidia::lacks_engine(call.device, instructions); !reason.empty()) return reason;
    if (engine == AttentionEngine::wgmma && attention.rows.max() <= 32) return "is for more than 32 rows of q";
    if (auto reason = engine == AttentionEngine::link ? link_declines(attention) : ""; !reason.empty()) return reason;
    for (const Operand* x : {&attention.k, &attention.v}) {
        if (!x->shape.back().is_multiple_of(8) || x->shape.back().value() > 512)
            return "needs heads that are multiples of 8, up to 512";
        if (is_quantized(x->type) && attention.scaled) return "takes blocks only where it may round to 16 bits";
        if (is_float(x->type) && !has_aligned_rows(*x, attention.scaled ? 4 : 8)) return "needs aligned rows";
        constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
        if (from_end(x->shape, 3).max() > most || from_end(x->strides, 3).max() > most / 4)
            return "counts rows, and the bytes between them, in 32 bits";
    }
    if (!has_aligned_rows(attention.q, engine == AttentionEngine::wgmma ? 4 : 2)) return "needs aligned rows";
    return attention.least_shape() ? "" : "needs more registers or local memory for such heads";
}

/// The jobs of all rows and columns.
Size jobs_of(const TiledAttention& attention, const TileShape& shape) {
    return attention.batches * attention.key_heads * attention.slices(shape) *
           ceil_div(attention.rows, 16 * shape.warps);
}

/// Whether they are too many to share their keys out.
bool has_many_jobs(const TiledAttention& attention, const TileShape& shape) {
    return 2 * jobs_of(attention, shape).max() > attention.call.device.compute_units;
}

TileShape choose_shape(const TiledAttention& attention, Workspace& workspace) {
    TileShape shape = attention.least_shape().value();
    if (attention.is_link()) return shape;
    const auto that_fit = [&](std::int64_t TileShape::* field, std::vector<std::int64_t> values) {
        std::erase_if(values, [&, other = shape](std::int64_t value) mutable {
            return other.*field = value, attention.residents(other) == 0;
        });
        return values;
    };

    // More rows share each tile, but there must be groups for the compute units.
    const auto warps = that_fit(&TileShape::warps, {4, 8});
    const bool has_many_rows = attention.rows.max() > 64 && has_many_jobs(attention, {8, 0, shape.slice_width});
    shape.warps = workspace.choose("warps", warps, attention.by_wgmma() && has_many_rows ? warps.back() : 4);

    // Larger tiles cost less for each key. But a second group hides more waiting, so they must not crowd one out.
    const auto keys = attention.by_wgmma() ? that_fit(&TileShape::keys, {16, 32, 48, 64, 96, 128})
                                           : that_fit(&TileShape::keys, {16, 32, 64});
    const bool takes_large = shape.warps == 8 && (!attention.scaled || attention.is_packed());
    const std::int64_t most_keys = takes_large ? 128 : attention.key_width + shape.slice_width > 320 ? 32 : 64;
    const auto residents = [&](std::int64_t count) {
        return attention.residents({shape.warps, count, shape.slice_width});
    };
    std::int64_t usual = keys.front();
    for (const std::int64_t count : keys)
        if (count <= most_keys && usual < attention.keys.max() &&
            residents(count) >= std::min<std::int64_t>(residents(64), 2))
            usual = count;
    shape.keys = workspace.choose("keys", keys, usual);
    return shape;
}

/// Defines `name`_TEXT and `name`_OPERANDS for a wgmma into 64 rows of `columns`, which must spell out each
/// accumulator. Its first input says whether to add to them. `inputs` has {0} for the number of the next, {1} and so
/// on.
void define_tile_product(Launch& launch, const std::string& name, std::string_view array, std::int64_t columns,
                         std::string_view half_type, std::string_view inputs) {
    std::vector<std::string> registers, operands;
    const std::int64_t sums = columns / 2;
    for (std::int64_t i = 0; i < sums; ++i) {
        registers.push_back(fmt::format("%{}", i));
        operands.push_back(fmt::format("\"+f\"({}[{}])", array, i));
    }
    launch.define(name + "_OPERANDS", join(operands, ", "));
    launch.define(name + "_TEXT",
                  fmt::format("\"{{ .reg .pred add; setp.ne.b32 add, %{0}, 0; "
                              "wgmma.mma_async.sync.aligned.m64n{1}k16.f32.{2}.{2} {{{3}}}, {4}; }}\"",
                              sums, columns, half_type, join(registers, ", "),
                              fmt::format(fmt::runtime(inputs), sums + 1, sums + 2, sums + 3, sums + 4, sums + 5)));
}

/// A launch with the operands, and all that tiles.cl needs.
Launch tile_launch(const TiledAttention& attention, const TileShape& shape, Workspace& workspace) {
    Launch launch{.group_size = shape.warps * nvidia::warp_items};
    attention.pass_operands(launch, attention.call, workspace);
    launch.define("KEYS", shape.keys).define("SLICE_WIDTH", shape.slice_width).define("FETCH_WARPS", 0);
    launch.define("SCALED", attention.scaled).define("PARTS", attention.parts);
    return launch.define("TILES_FILE", attention.scaled ? "\"nvidia/attention/tiles_scaled.cl\""
                                                        : "\"nvidia/attention/tiles_copied.cl\"");
}

void define_engine(Launch& launch, const TiledAttention& attention, const TileShape& shape) {
    const bool by_wgmma = attention.by_wgmma();
    const std::string key_half = attention.half_type(attention.k), value_half = attention.half_type(attention.v);
    launch.define("KEY_HALF", key_half).define("KEY_HALF_NAME", '"' + key_half + '"');
    launch.define("VALUE_HALF", value_half).define("VALUE_HALF_NAME", '"' + value_half + '"');
    launch.define("BY_WGMMA", by_wgmma).define("ROW_WARPS", attention.row_warps(shape));
    launch.define("ENGINE_FILE", fmt::format("\"nvidia/attention/engine_{}.cl\"", by_wgmma ? "wgmma" : "mma"));
    // Only a short last tile repays code of its own.
    const std::int64_t rest = attention.keys.is_constant() && !attention.ring ? attention.keys.value() % shape.keys : 0;
    const std::int64_t last_keys = rest > 0 && rest <= shape.keys / 2 ? round_up(rest, 16) : shape.keys;
    launch.define("LAST_KEYS", last_keys);
    if (!by_wgmma) return;
    for (const auto& [name, keys] : {std::pair{"SCORE", shape.keys}, {"LAST_SCORE", last_keys}})
        define_tile_product(launch, name, "scores", keys, key_half, "%{0}, %{1}, add, 1, 1, 0, 0");
    define_tile_product(launch, "SUM", "sums", shape.slice_width, value_half,
                        "{{%{0}, %{1}, %{2}, %{3}}}, %{4}, add, 1, 1, 1");
    launch.define("RESIDENT_GROUPS", attention.residents(shape));
}

/// The launch of survey.cl for `attend`, if a mask can be long enough to repay one.
std::optional<Launch> survey_for(Launch& attend, const TiledAttention& attention, const TileShape& shape,
                                 Workspace& workspace) {
    constexpr std::int64_t most_unsurveyed_keys = 256, link_groups = 16;
    const bool is_link = attention.is_link();
    if (!attention.masked || attention.ring || attention.keys.max() <= (is_link ? 4 : 1) * most_unsurveyed_keys)
        return {};

    const Operand mask = attention.mask();
    const std::int64_t block_rows = is_link ? most_link_rows : 16 * shape.warps;
    const Size row_blocks = mask.strides[2] == 0 ? 1 : ceil_div(attention.rows, block_rows);
    const Size count = (mask.strides[0] == 0 ? 1 : attention.batches) *
                       (attention.mask_is_by_head() ? attention.key_heads : 1) * row_blocks *
                       ceil_div(attention.keys, shape.keys);
    if (count.max() > std::numeric_limits<std::int32_t>::max()) return {};
    // A link must have groups on every run.
    const Size surveyed = is_link ? 1 : min(attention.keys / (most_unsurveyed_keys + 1), 1);
    Launch survey{"nvidia/attention/survey.cl", "survey_mask", 1,
                  is_link ? nvidia::link_items : 8 * nvidia::warp_items};
    survey.groups = is_link ? min(count / link_group_warps + 1, link_groups)
                            : min(count, 8 * attention.call.device.compute_units) * surveyed;
    survey.traits = LaunchTraits{.chainable = is_link};
    attention.pass_options(survey.define("KEYS", shape.keys).define("IS_LINK", is_link).pass("sight_count", count),
                           workspace);
    const Address sights = workspace.scratch(count.max());
    for (Launch* launch : {&survey, &attend})
        launch->define("SURVEY_ROWS", block_rows).pass("sights", sights).pass("row_blocks", row_blocks);
    attend.define("SURVEYED", 1).pass("surveyed", surveyed);
    return survey;
}

/// The rows spread over the compute units that the splits of the keys leave.
void spread_link(Launch& link, const TiledAttention& attention) {
    const std::int64_t units = attention.call.device.compute_units,
                       most_jobs = (attention.batches * attention.key_heads).max();
    const Size shares =
        Size(std::max<std::int64_t>(1, units / most_jobs)) / std::get<Size>(link.arguments.at("splits"));
    const Size group_rows = ((ceil_div(attention.rows.max(), 16) - 1) / shares + 1) * 16;
    const Size jobs = link.groups * ((attention.rows - 1) / group_rows + 1);
    link.define("IS_LINK", 1).pass("group_rows", group_rows).groups = min(jobs, units);
    if (most_jobs > units) link.define("TAKES_TURNS", 1).pass("jobs", jobs);
    link.traits = LaunchTraits{.chainable = true};
}

/// The launch of pack.cl for `attend`, if many groups would each scale the same tiles.
std::optional<Launch> packing_for(Launch& attend, const TiledAttention& attention, const TileShape& shape,
                                  Workspace& workspace) {
    if (!attention.is_packed()) return {};
    Launch pack = tile_launch(attention, shape, workspace);
    pack.file = "nvidia/attention/pack.cl", pack.function = "pack_tiles";
    pack.groups =
        attention.batches * attention.key_heads * attention.slices(shape) * ceil_div(attention.keys, shape.keys);
    pack.local_bytes = attention.scaling_bytes(shape);
    const Address packed = workspace.scratch(pack.groups.max() * attention.tile_bytes(shape));
    attend.pass("packed", packed)
        .define("TILES_FILE", attention.by_wgmma() ? "\"nvidia/attention/tiles_in_bulk.cl\""
                                                   : "\"nvidia/attention/tiles_packed.cl\"");
    return pack.pass("packed", packed);
}

std::vector<Launch> tiled(const Call& call, Workspace& workspace, AttentionEngine engine) {
    const TiledAttention attention(call, stays_among_links(call) ? AttentionEngine::link : engine);
    const TileShape shape = choose_shape(attention, workspace);
    Launch attend = tile_launch(attention, shape, workspace);
    attend.file = "nvidia/attention/attention.cl", attend.function = "attend";
    attend.groups = attention.is_link() ? attention.batches * attention.key_heads : jobs_of(attention, shape);
    attend.local_bytes = attention.local_bytes(shape);
    if (const std::int64_t tiles = attention.fetched_tiles(shape); tiles >= 2) {
        attend.define("FETCH_WARPS", 4).define("BUFFERS", tiles);
        attend.define("TILES_FILE", "\"nvidia/attention/tiles_fetched.cl\"");
        attend.group_size += 4 * nvidia::warp_items, attend.local_bytes = attention.fetching_bytes(shape, tiles);
    }
    define_engine(attend, attention, shape);
    nvidia::pass_result_forms(attend, call.outputs[0]);

    std::vector<Launch> launches;
    for (const auto prepare : {survey_for, packing_for})
        if (auto launch = prepare(attend, attention, shape, workspace)) launches.push_back(std::move(*launch));
    const std::int64_t wanted_groups = call.outputs[0].layout->rounding ? 1 : call.device.compute_units;
    std::vector<Launch> shared =
        share_keys(attend, call, workspace, attention.keys_in_reach(), wanted_groups, least_share);
    if (attention.is_link()) spread_link(shared.front(), attention);
    launches.insert(launches.end(), shared.begin(), shared.end());
    return launches;
}

/// A warp rounds whole blocks or groups of its own results, so the keys cannot be shared out. That must cost nothing.
std::int64_t rounded_attention_columns(const TiledAttention& attention, std::int64_t rounded_together) {
    const TileShape shape = attention.least_shape().value();
    const bool is_whole = shape.slice_width / attention.row_warps(shape) % rounded_together == 0 &&
                          attention.value_width % shape.slice_width == 0;
    const bool needs_no_shares = attention.keys_in_reach().max() <= 2 * least_share ||
                                 (!attention.is_link() && has_many_jobs(attention, {4, 0, shape.slice_width}));
    return is_whole && needs_no_shares ? attention.heads * attention.value_width : 0;
}

template <AttentionEngine By>
Variant tiled_variant(std::string name) {
    Variant variant{Family::nvidia, std::move(name),
                    [](const Call& call, Workspace& workspace) { return tiled(call, workspace, By); },
                    [](const Call& call) { return tiled_declines(call, By); }};
    const auto rounded_columns = [](const Call& call) {
        return By == AttentionEngine::link ? 0 : rounded_attention_columns({call, By}, Rounding::block_columns);
    };
    // It would not pad a row.
    const auto woven_columns = [](const Call& call) {
        const std::int64_t columns = rounded_attention_columns({call, By}, Rounding::group_columns);
        return columns % Rounding::tile_columns == 0 ? columns : 0;
    };
    variant.traits = VariantTraits{.rounded_columns = rounded_columns, .woven_columns = woven_columns};
    return variant;
}

}  // namespace

void add_nvidia_attention(OpRegistry& registry) {
    add_variants(
        registry, {"attention"},
        {tiled_variant<AttentionEngine::link>("few_queries"), tiled_variant<AttentionEngine::wgmma>("wgmma_attention"),
         tiled_variant<AttentionEngine::mma>("attention")});
}

}  // namespace quern::detail
