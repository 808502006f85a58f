// The links of a mixture of experts for few tokens. See kernels/nvidia/product/thin.cl and experts.cl.
#include "ops/src/families/nvidia/product/mixtures.hpp"

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/product/experts.hpp"
#include "ops/src/families/generic/product/choice.hpp"
#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

/// These kernels apply a norm's factor to the sums.
std::string late_factor_declines(const Product& product) {
    if (auto reason = common_declines(product, 70); !reason.empty()) return reason;
    return product.normed && (product.norm.centered || product.norm.bias) ? "takes only an RMS norm" : "";
}

void pass_mixture_link(Launch& launch, const Product& product) {
    launch.traits.to_change().chainable = true;
    launch.traits.to_change().stores_once = product.result == f32;
    product.pass_pairs(launch, band_rows);
    product.pass_activations(launch);
    define_early_operands(launch.define("COLUMNS", product.columns.value()), product);
}

/// For a link whose x may come from the link before it.
void watch_x_of_mixture(Launch& launch, const Product& product) {
    const bool watches = product.x.type == f32 && has_aligned_rows(product.x, 4);
    if (watches) launch.traits.to_change().watched.emplace_back("x");
    launch.define("WATCHES_X", watches);
}

// Routers.

Size thin_groups(const Product& product, std::int64_t part_rows) {
    return product.tokens * product.pairs(band_rows) * (band_rows / part_rows);
}

/// The fewest that leave half of the compute units to links beside it, or else the most that fit in registers.
std::int64_t thin_part_rows(const Product& product) {
    constexpr std::int64_t most_vectors = 8;
    const std::int64_t steps = ceil_div(tiles_of(product), link_warps);
    std::int64_t rows = steps <= most_vectors ? 1 : 0;
    while (rows > 0 && 2 * rows * steps <= most_vectors &&
           2 * thin_groups(product, rows).max() > product.call.device.compute_units)
        rows *= 2;
    return rows;
}

std::string thin_declines(const Call& call) {
    const Product product(call);
    if (product.w.type != f32) return "is for weights in f32";
    if (auto reason = late_factor_declines(product); !reason.empty()) return reason;
    const std::int64_t units = call.device.compute_units, part_rows = thin_part_rows(product);
    const bool is_thin = 4 * product.pairs(band_rows).value() <= units && tiles_of(product) >= 4;
    if (!is_thin || part_rows == 0) return "is for few, long rows";
    return thin_groups(product, part_rows).max() > units ? "is for fewer tokens" : "";
}

std::vector<Launch> thin(const Call& call, Workspace& /*workspace*/) {
    const Product product(call);
    const std::int64_t part_rows = thin_part_rows(product);
    Launch launch{"nvidia/product/thin.cl", "thin", thin_groups(product, part_rows), link_items,
                  (2 * part_rows + 1) * link_warps * 4};
    pass_mixture_link(launch, product);
    watch_x_of_mixture(launch, product);
    return {launch.define("PART_ROWS", part_rows).pass("pairs", product.pairs(band_rows))};
}

// Experts.

struct ExpertsShape {
    /// A group adds up `terms` choices.
    ExpertsShape(const Product& product, std::int64_t terms)
        : rounded(has_quants(product.w.type) && product.call.precision != Precision::exact),
          terms(terms),
          places(terms == 1 ? product.tokens : rows_of(product.in.ids->shape)),
          pairs(product.pairs(band_rows).value()),
          groups(product.call.device.compute_units),
          most_pairs(ceil_div(pairs, std::max<std::int64_t>(1, groups / std::max<std::int64_t>(1, places.max())))) {
        if (places.is_constant() && pairs > 0) groups = places.value() * ceil_div(pairs, most_pairs);
        const std::int64_t x_bytes = round_up(terms * tiles_of(product), 2) * (rounded ? 320 : 4 * tile_columns);
        local_bytes = codebook_bytes(product) + x_bytes + 4 * (link_warps + warp_items) +
                      (link_warps + most_pairs * terms) * band_rows * 8;
    }

    bool rounded;
    std::int64_t terms;
    Size places;
    std::int64_t pairs, groups, most_pairs, local_bytes = 0;
};

std::string experts_declines(const Product& product, std::int64_t terms) {
    if (auto reason = late_factor_declines(product); !reason.empty()) return reason;
    if (auto reason = product.lacks_tiles(gpu_tiles); !reason.empty()) return reason;
    if (product.in.ids->type != i32) return "needs ids in i32";
    const ExpertsShape shape(product, terms);
    if (product.matrix_tokens() > 1 || shape.places.max() > product.call.device.compute_units)
        return "is for one token an expert";
    return shape.local_bytes > local_bytes(product.call.device) ? "needs x to fit in local memory" : "";
}

/// The most tiles in flight that the registers hold, or fewer if the warps then have more even shares.
std::int64_t usual_batch_tiles(const Product& product, const ExpertsShape& shape) {
    const std::int64_t most = has_quants(product.w.type) ? std::clamp<std::int64_t>(28 / cell_words(product), 1, 4) : 1;
    const auto warp_tiles = [&](std::int64_t batch) {
        return ceil_div(shape.most_pairs * shape.terms * ceil_div(tiles_of(product), batch), link_warps) * batch;
    };
    std::int64_t best = most;
    for (std::int64_t batch = most - 1; 2 * batch >= most && batch > 0; --batch)
        if (warp_tiles(batch) < warp_tiles(best)) best = batch;
    return best;
}

Launch experts_launch(Product& product, std::int64_t terms, Workspace& workspace) {
    std::vector<Launch> none;
    product.route(1, workspace, none);
    const ExpertsShape shape(product, terms);
    Launch launch{"nvidia/product/experts.cl", "experts", min(shape.places, 1) * shape.groups, link_items,
                  shape.local_bytes};
    pass_mixture_link(launch, product);
    if (shape.places.is_constant())
        launch.define("PLACES", std::max<std::int64_t>(shape.places.value(), 1));
    else
        launch.define("PLACES", "a->places").pass("places", shape.places);
    return launch.define("ROUNDED", shape.rounded)
        .define("TERMS", terms)
        .define("TERM_LANES", power_of_two_for(terms))
        .define("ROW_CHOICES", rows_of(product.x.shape) == product.tokens ? 1 : product.in.ids->shape.back().value())
        .define("GROUPS", shape.groups)
        .define("PAIRS", shape.pairs)
        .define("MOST_PAIRS", shape.most_pairs)
        .define("BATCH_TILES", workspace.choose("tiles", {1, 2, 3, 4}, usual_batch_tiles(product, shape)));
}

std::vector<Launch> choosing_experts(const Call& call, Workspace& workspace) {
    const ChoosingCall parts(call);
    Product product(parts.product);
    Launch launch = experts_launch(product, 1, workspace);
    pass_choice(launch, parts.choice);
    launch.traits.to_change().watched = {"scores"};
    launch.define("REDUCES_IN_ONE_STEP", call.device.compute_capability >= 80);
    return {launch.define("CHOOSES", 1).define("SUMMED", 0)};
}

std::string choosing_experts_declines(const Call& call) {
    const ChoosingCall parts(call);
    const Product product(parts.product);
    // Otherwise an id could be bad.
    if (parts.choice.inputs[0].shape.back() != product.w.shape[0]) return "needs a score for each expert";
    return experts_declines(product, 1);
}

std::vector<Launch> summed_experts(const Call& call, Workspace& workspace) {
    const auto form = call.attributes.as<SummedProductAttributes>();
    const auto in = named_inputs<SummedProductInputs>(form, call.inputs);
    Product product(call);
    Launch launch = experts_launch(product, in.ids->shape.back().value(), workspace);
    launch.traits.to_change().watched = {"ids", "shares"};
    watch_x_of_mixture(launch, product);
    launch.define("CHOOSES", 0).define("SUMMED", 1).define("ADDED", form.added).pass("shares", in.shares->address);
    if (form.added) launch.pass("addend", in.addend->address);
    return {launch};
}

std::string summed_experts_declines(const Call& call) {
    const Product product(call);
    if (product.normed) return "takes no norm";
    return experts_declines(product, product.in.ids->shape.back().value());
}

}  // namespace

Variant thin_variant() { return {Family::nvidia, "thin", thin, thin_declines}; }

void add_expert_links(OpRegistry& registry) {
    const auto layout = [](const Call&) { return gpu_tiles; };
    add_variants(registry, {"mul_mat_id_and_choice"},
                 {{Family::nvidia, "experts", choosing_experts, choosing_experts_declines}}, layout);
    add_variants(registry, {"mul_mat_id_and_sum"},
                 {{Family::nvidia, "experts", summed_experts, summed_experts_declines}}, layout);
}

}  // namespace quern::detail::nvidia
