// See kernels/generic/product/choose_experts.cl.
#include "ops/src/families/generic/product/choice.hpp"

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/product/experts.hpp"
#include "ops/src/families/generic/family.hpp"

namespace quern::detail {
namespace {

std::vector<Launch> dispatch_choice(const Call& call, Workspace& workspace) {
    // The kernel compares this many ranks at once.
    constexpr std::int64_t run = 16;
    const Shape& scores = call.inputs[0].shape;
    const std::int64_t experts = scores.back().value(), link_items = policy_of(workspace).link_items;
    const bool is_link = link_items == 1 || (link_items > 1 && link_items <= call.device.max_group_size &&
                                             rows_of(scores).max() <= call.device.compute_units);
    Launch launch{"generic/product/choose_experts.cl", "choose_experts", rows_of(scores),
                  is_link ? link_items : group_size_for(call.device, experts),
                  4 * (round_up(experts, run) + ChoiceAttributes::most_used)};
    launch.traits.to_change().chainable = is_link;
    pass_choice(launch, call);
    return {launch};
}

}  // namespace

void pass_choice(Launch& launch, const Call& call) {
    using Normalizing = ChoiceAttributes::Normalizing;
    const auto form = call.attributes.as<ChoiceAttributes>();
    const auto in = named_inputs<ChoiceInputs>(form, call.inputs);
    launch.define("EXPERTS", in.scores->shape.back().value())
        .define("USED", form.used)
        .define("SOFTMAX_OF_SCORES", form.softmaxed)
        .define("SOFTMAX_OF_SHARES", form.normalizing == Normalizing::softmax)
        .define("DIVIDED_SHARES", form.normalizing == Normalizing::division)
        .define("BIASED_CHOICE", form.biased)
        .define("SCALED_SHARES", form.scaled);
    launch.pass("scores", in.scores->address).pass("ids", call.outputs[0].address);
    launch.pass("shares", call.outputs[1].address).pass_float("share_factor", form.factor);
    if (form.normalizing == Normalizing::division) launch.pass_float("division_eps", form.division_eps);
    if (form.biased) launch.pass("choice_bias", in.bias->address);
    if (form.scaled) launch.pass("share_scales", in.scales->address);
}

void add_generic_choice(OpRegistry& registry) {
    add_variants(registry, {"choose_experts"}, {{Family::generic, "ranks", dispatch_choice}});
}

}  // namespace quern::detail
