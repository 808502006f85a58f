#include "ops/src/families/nvidia/rounded_rows.hpp"

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/families/generic/rows/rows.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {

void nvidia::pass_rounded(Launch& launch, const std::string& name, const Address& start, const Rounding& rounding) {
    launch.pass(name + "_halves", Address{start.storage, start.offset + rounding.halves_at()});
    launch.pass(name + "_rows", rounding.padded_rows());
    if (!rounding.has_bands()) return;
    launch.pass(name + (rounding.woven ? "_peaks" : "_bands"),
                Address{start.storage, start.offset + rounding.bands_at()});
}

void nvidia::pass_result_forms(Launch& launch, const Operand& y) {
    const auto& rounding = y.layout->rounding;
    const bool is_woven = rounding && rounding->woven, has_bands = rounding && rounding->has_bands();
    launch.define("Y_PLAIN", !rounding || rounding->plain_bytes > 0);
    launch.define("Y_ROUNDED", rounding && !is_woven).define("Y_BANDS", has_bands && !is_woven);
    launch.define("Y_WOVEN", is_woven).define("Y_PEAKS", has_bands && is_woven);
    if (is_woven) launch.pass("y_groups", 2 * rounding->blocks());
    if (rounding) pass_rounded(launch.define("Y_HALF", name_of(rounding->type)), "y", y.address, *rounding);
}

Launch nvidia::round_rows_launch(const Size& rows, std::int64_t columns, bool normed) {
    const std::int64_t vectors = ceil_div(columns, 4), usual_steps = normed ? 6 : 4;
    const auto team = std::clamp<std::int64_t>(power_of_two_for(ceil_div(vectors, usual_steps)), 16, normed ? 512 : 32);
    const std::int64_t steps = normed ? ceil_div(vectors, team) : std::min(ceil_div(vectors, team), usual_steps);
    const std::int64_t items = std::max<std::int64_t>(team, 128);
    Launch launch{"nvidia/round_rows.cl", "round_rows", ceil_div(rows * ceil_div(vectors, team * steps), items / team),
                  items, 2 * items / warp_items * 4};
    launch.define("TEAM", team).define("STEPS", steps).define("COLUMNS", columns);
    return launch.pass("tokens", rows);
}

namespace {

std::string rounding_norm_declines(const Call& call) {
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    const Size rows = rows_of(call.inputs[0].shape), columns = call.inputs[0].shape.back();
    if (rows.max() <= call.device.compute_units || rows.max() > INT_MAX) return "is for many rows";
    const auto norm = call.attributes.as<NormAttributes>();
    if (call.attributes != Attributes::from(NormAttributes{norm.centered, norm.eps, norm.gain, norm.bias}))
        return "takes only a gain and a bias";
    const bool fits = columns.is_constant() && columns.value() > 32 && columns.value() <= 8192;
    const auto is_aligned = [](const Operand& input) { return has_aligned_rows(input, 4); };
    return fits && std::ranges::all_of(call.inputs, is_aligned) ? "" : "needs aligned rows of 36 to 8192 columns";
}

std::vector<Launch> rounding_norm(const Call& call, Workspace& /*workspace*/) {
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    Launch launch = nvidia::round_rows_launch(rows_of(x.shape), x.shape.back().value(), true);
    pass_rows(launch, "x", x);
    pass_norm(launch, call, false);
    pass_tensor(launch, "y", y);
    nvidia::pass_result_forms(launch, y);
    return {launch.define("NORMED", 1).define("ALIGNED_X", 1)};
}

}  // namespace

void add_nvidia_norms(OpRegistry& registry) {
    const auto columns = [](const Call& call) { return call.outputs[0].shape.back().value(); };
    Variant variant{Family::nvidia, "many_rows", rounding_norm, rounding_norm_declines};
    variant.traits = VariantTraits{.rounded_columns = columns};
    add_variants(registry, {"rms_norm", "layer_norm"}, {variant});
}

}  // namespace quern::detail
