// Products of up to 128 tokens on Hopper, in one to three links. See kernels/nvidia/dozens/.
#include <fmt/core.h>

#include <algorithm>

#include "ops/src/defs/product/product_and_norm.hpp"
#include "ops/src/families/generic/rows/rows.hpp"
#include "ops/src/families/nvidia/product/dozens_shape.hpp"
#include "ops/src/families/nvidia/rounded_rows.hpp"

namespace quern::detail::nvidia {
namespace {

constexpr std::int64_t most_dozens_tokens = 128;
/// A group of kernels/nvidia/dozens/row.cl keeps a row that it norms in its registers, with the gain and bias.
constexpr std::int64_t most_row_steps = 8, step_columns = 4 * link_items;

std::string dozens_declines(const Call& call) {
    if (auto reason = lacks_engine(call.device, Engine::wgmma); !reason.empty()) return reason;
    const Product product(call);
    if (product.routed) return "takes no experts";
    if (auto reason = half_declines(product); !reason.empty()) return reason;
    if (product.tokens.max() > most_dozens_tokens) return fmt::format("is for at most {} tokens", most_dozens_tokens);
    if (product.tokens.max() == 0 || product.pairs(band_rows) == 0) return "needs some results";
    if (is_float(product.w.type) && product.tokens.max() > 32) {
        // Those lie among convolutions, with which only the dense product exchanges rounded values.
        if (product.x.rank() > 3) return "is not for the pixels of an image";
        // The dense product reads such weights faster, which in wider layers outweighs its launches. The shorter side
        // is the same for all products of a layer.
        constexpr std::int64_t most_width = 1024;
        const std::int64_t rows = product.pairs(band_rows).value() * 2 * band_rows;
        if (std::min(rows, product.columns.value()) > most_width) return "is for narrower weights of floats";
    }
    const bool is_too_long = product.normed && product.columns.value() > most_row_steps * step_columns;
    return is_too_long ? "cannot norm such long rows" : "";
}

std::string dozens_and_norm_declines(const Call& call) {
    if (auto reason = dozens_declines(call); !reason.empty()) return reason;
    const Operand& y = call.outputs[0];
    if (y.type != f32 || !y.shape.back().is_multiple_of(4)) return "needs rows of f32 in whole fours";
    if (y.shape.back().value() > most_row_steps * step_columns) return "cannot norm such long rows";
    // Those kernels norm their own x, which takes no link.
    const bool is_for_others = matvec_variant().declines(call).empty() || few_variant().declines(call).empty();
    return is_for_others ? "is for more tokens" : "";
}

/// A launch on kernels/nvidia/dozens/row.cl.
Launch dozens_row_launch(const std::string& function, const Product& product, std::int64_t columns, bool normed) {
    const std::int64_t spare_units =
        std::max<std::int64_t>(1, product.call.device.compute_units / product.tokens.max());
    const std::int64_t steps = std::min(ceil_div(columns, step_columns * (normed ? 1 : spare_units)), most_row_steps);
    Launch launch{fmt::format("nvidia/dozens/{}.cl", function), function,
                  product.tokens * ceil_div(columns, steps * step_columns), link_items, 2 * link_warps * 4};
    launch.traits = LaunchTraits{.chainable = true};
    return launch.define("COLUMNS", columns).define("STEPS", steps);
}

/// x in woven form. A launch is added that makes it, unless x's own step has.
Operand woven_x(const Product& product, Workspace& workspace, std::vector<Launch>& launches) {
    if (product.x.layout->rounding) return product.x;
    const std::int64_t columns = product.columns.value();
    const Rounding rounding{
        .type = half_type_for(product), .rows = product.tokens.max(), .columns = columns, .woven = true};
    Operand woven = dense_operand({f32, {product.tokens, columns}}, workspace.scratch(rounding.bytes()));
    woven.layout = Layout{.rounding = rounding};
    Launch& weave = launches.emplace_back(dozens_row_launch("weave", product, columns, product.normed));
    product.pass_activations(weave);
    pass_result_forms(weave, woven);
    return woven;
}

Launch multiply_launch(const Product& product, const DozensShape& shape, const Operand& x) {
    const DozensRings rings(product, shape);
    const std::int64_t jobs = shape.jobs(product), turns = ceil_div(jobs, product.call.device.compute_units);
    const Size groups = min(product.tokens, 1) * ceil_div(jobs, turns);
    Launch launch{"nvidia/dozens/multiply.cl", "multiply", groups, link_items, rings.bytes};
    launch.traits = LaunchTraits{.chainable = true, .decodes_to_f16 = true};
    product.pass_pairs(launch, band_rows);
    define_wgmma(launch, dozens_width(product), half_type_for(product), LeftOperand::in_registers);
    launch.define("TOKENS", dozens_width(product)).define("ROW_TEAMS", shape.row_teams);
    launch.define("SLOTS", rings.slots).define("SLOT_STEPS", rings.slot_steps).define("STAGES", rings.stages);
    launch.define("STAGE_TILES", rings.stage_tiles);
    launch.define("SWIZZLED", product.w.layout->swizzled).define("TAKES_TURNS", turns > 1);
    if (turns > 1) launch.pass("jobs", jobs);

    pass_rounded(launch.define("X_PEAKS", half_type_for(product) == f16), "x", x.address, x.layout->rounding.value());
    return launch.pass("columns", product.columns).pass("splits", shape.splits);
}

/// The launch that adds up the parts of `splits` groups.
Launch finish_launch(const Product& product, std::int64_t splits, bool then_normed) {
    const Call& call = product.call;
    const std::int64_t places = product.pairs(band_rows).value() * (product.paired ? 1 : 2) * band_rows;
    Launch launch =
        dozens_row_launch("finish", product, then_normed ? call.outputs[0].shape.back().value() : places, then_normed);
    product.pass_pairs(launch, band_rows);
    // It reads no weights, so one program serves all their formats.
    define_matrix(launch.define("SWIZZLED", 0), dense_operand({f32, {1, 32}}, {}));
    launch.define("MOST_SPLITS", round_up(splits, 4)).pass("splits", splits).define("NORMED", then_normed);
    if (!then_normed) return launch;
    const auto form = call.attributes.as<ProductAndNormAttributes>();
    pass_norm(launch, form.last_norm, form.last_norm_inputs(call.inputs));
    return launch.define("KEEPS_PRODUCT", form.keeps_product).pass("product", call.outputs.back().address);
}

std::vector<Launch> dozens_launches(const Call& call, Workspace& workspace, bool then_normed) {
    const Product product(call);
    const auto shapes = dozens_shapes(product, then_normed);
    const auto shape = DozensShape::from(workspace.choose("shape", shapes, shapes.front()));
    const bool leaves_parts = then_normed || shape.splits > 1;

    std::vector<Launch> launches;
    Launch multiply = multiply_launch(product, shape, woven_x(product, workspace, launches));
    launches.push_back(multiply.define("LEAVES_PARTS", leaves_parts));
    if (leaves_parts) {
        const std::int64_t pairs = product.pairs(band_rows).value();
        const Address parts = workspace.scratch(product.tokens.max() * shape.splits * pairs * 2 * band_rows * 4);
        launches.back().pass("pairs", pairs).pass("parts", parts);
        launches.push_back(finish_launch(product, shape.splits, then_normed).pass("parts", parts));
    }
    pass_result_forms(launches.back().define("WHOLE_LANES", product.has_whole_lanes(4)), call.outputs[0]);
    return launches;
}

std::optional<Type> dozens_rounds_input(const Call& call, std::size_t input) {
    const Product product(call);
    return input == 0 && !product.normed ? std::optional(half_type_for(product)) : std::nullopt;
}

Variant dozens_variant_of(bool then_normed) {
    // Only a group that has the whole row pads it.
    const auto woven_columns = [=](const Call& call) {
        const Size& columns = call.outputs[0].shape.back();
        const bool is_whole = Product(call).outputs() == 1 && columns.is_multiple_of(Rounding::tile_columns);
        return then_normed || is_whole ? columns.value() : 0;
    };
    Variant variant{
        Family::nvidia, "dozens",
        [=](const Call& call, Workspace& workspace) { return dozens_launches(call, workspace, then_normed); },
        then_normed ? dozens_and_norm_declines : dozens_declines};
    variant.traits = VariantTraits{.rounds_input = dozens_rounds_input,
                                   .takes_woven = true,
                                   .woven_columns = woven_columns,
                                   .is_for_many_rows = true};
    return variant;
}

}  // namespace

Variant dozens_variant() { return dozens_variant_of(false); }

Variant dozens_and_norm_variant() { return dozens_variant_of(true); }

}  // namespace quern::detail::nvidia
