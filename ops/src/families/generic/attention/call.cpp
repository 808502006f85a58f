#include "ops/src/families/generic/attention/call.hpp"

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/families/generic/indexing.hpp"

namespace quern::detail {
namespace {

/// Defines K_QUANTIZED or V_QUANTIZED, and with that prefix, what the format's decoder needs.
void define_decoder(Launch& launch, const std::string& prefix, const Operand& x) {
    if (!is_quantized(x.type)) return;
    Launch decoder;
    define_matrix(decoder, x);
    decoder.define("LANES", 1).define("QUANTIZED", 1);
    for (const auto& [macro, value] : decoder.defines) launch.define(prefix + macro, value);
}

/// Passes `scale`, and what kernels/lib/attention/scores.cl needs for the rest.
void pass_scoring(Launch& launch, const Scoring& scoring, const Call& call) {
    launch.pass_float("scale", scoring.scale);
    if (scoring.window != 0) launch.define("WINDOWED", 1).pass("window", scoring.window);
    if (scoring.soft_cap != 0) launch.define("SOFT_CAPPED", 1).pass_float("soft_cap", scoring.soft_cap);
    const auto head_vectors = std::span(call.inputs).last(scoring.head_vectors());
    if (scoring.has_slopes) pass_tensor(launch, "slopes", head_vectors.front());
    if (scoring.has_sinks) pass_tensor(launch, "sinks", head_vectors.back());
}

/// Passes what kernels/lib/attention/rotation.cl needs.
void pass_rotation(Launch& launch, const RopeAttributes& rope, const Operand& positions, const Operand& frequencies) {
    launch.define("NEOX", rope.style == RopeStyle::neox)
        .define("TURNED_PAIRS", frequencies.shape[0].value() / rope.section_count());
    launch.pass("positions", positions.address).pass("frequencies", frequencies.address);
    if (rope.sections > 1) launch.define("SECTIONS", rope.sections).pass("section_stride", positions.strides[0]);
    if (rope.magnitude != 1) launch.define("MAGNIFIED", 1).pass_float("magnitude", rope.magnitude);
}

}  // namespace

void Attention::pass_options(Launch& launch, const Call& call, Workspace& workspace) const {
    launch.define("HEADS", heads)
        .define("KEY_HEADS", key_heads)
        .define("KEY_WIDTH", key_width)
        .define("VALUE_WIDTH", value_width);
    launch.define("CAUSAL", causal).pass("queries", queries).pass("keys", keys);
    pass_scoring(launch, *this, call);
    if (masked) {
        const Operand mask = broadcast_to(call.inputs[3], {batches, heads, queries, keys});
        pass_rows(launch, "mask", mask);
        launch.define("MASK_STEP", mask.strides.back() != 0);
    }
    if (has_lengths) {
        pass_tensor(launch, "lengths", call.inputs[lengths_input()]);
        workspace.guard(launch, "the length {} does not fit the keys of " + k.to_string());
    }
}

void Attention::pass_operands(Launch& launch, const Call& call, Workspace& workspace) const {
    pass_options(launch.pass("y", call.outputs[0].address), call, workspace);
    for (const auto& [name, x] : {std::pair<std::string, const Operand&>{"q", q}, {"k", k}, {"v", v}}) {
        pass_tensor(launch, name, x);
        launch.pass(name + "_batch", from_end(x.strides, 4))
            .pass(name + "_token", from_end(x.strides, 3))
            .pass(name + "_head", from_end(x.strides, 2));
    }
    define_decoder(launch, "K_", k), define_decoder(launch, "V_", v);
}

std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys) {
    const std::int64_t most_splits =
        std::min<std::int64_t>(64, wanted_groups / std::max<std::int64_t>(1, launch.groups.max()));
    const bool split = most_splits > 1 && reach.max() > 2 * least_keys;
    const Size splits = split ? min(reach / least_keys + 1, most_splits) : 1;
    launch.define("SPLIT", split).pass("splits", splits).groups = launch.groups * splits;
    if (!split) return {launch};

    const Operand& y = call.outputs.back();
    const Size results = rows_of(y.shape);
    const std::int64_t value_width = y.shape.back().value();
    const Address parts = workspace.scratch(results.max() * most_splits * (value_width + 2) * 4);
    Launch merge = spread(call.device, "generic/attention/merge_splits.cl", "merge_splits", results * value_width);
    merge.define("VALUE_WIDTH", value_width).pass("parts", parts).pass("splits", splits).pass("y", y.address);
    return {launch.pass("y", parts), as_link(merge, call, workspace)};
}

AttentionStep::AttentionStep(const Call& call)
    : AttentionStepAttributes(call.attributes.as<AttentionStepAttributes>()),
      in(named_inputs<AttentionStepInputs>(*this, call.inputs)),
      cache(*in.key_cache),
      heads(in.q->shape[1].value()),
      key_heads(cache.shape[1].value()),
      width(cache.shape[2].value()) {}

void AttentionStep::pass_operands(Launch& launch, const Call& call, Workspace& workspace) const {
    launch.define("HEADS", heads).define("KEY_HEADS", key_heads).define("WIDTH", width).define("TURNED", turned);
    launch.pass("y", call.outputs.back().address).pass("keys", keys);
    pass_scoring(launch, *this, call);
    for (const auto& [name, input] :
         {std::pair{"key_cache", in.key_cache}, {"value_cache", in.value_cache}, {"q", in.q}, {"k", in.k}, {"v", in.v}})
        pass_tensor(launch, name, *input);
    pass_indices(launch, workspace, *in.index, cache);
    if (turned) pass_rotation(launch, rope, *in.position, *in.frequencies);
    if (!normed) return;
    pass_tensor(launch.pass_float("eps", eps), "q_gain", *in.q_gain);
    pass_tensor(launch, "k_gain", *in.k_gain);
}

Variant rope_variant(Family family, RopeOp op, Launch (*make_launch)(const Capabilities&, const Operand& x)) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const auto rope = call.attributes.as<RopeAttributes>();
        const auto in = named_inputs<RopeInputs>(op, call.inputs);
        const Operand& x = *in.x;
        Launch launch = as_link(make_launch(call.device, x), call, workspace);
        pass_rows(launch, "x", x);
        pass_rows(launch, "y", call.outputs[0]);
        pass_rotation(launch, rope, *in.positions, *in.frequencies);
        launch.define("WIDTH", x.shape.back().value())
            .pass("heads", x.shape[x.rank() - 2])
            .pass("tokens", count_of(std::span(in.positions->shape).subspan(rope.sections == 0 ? 0 : 1)));
        if (in.superseded != nullptr) pass_superseded(launch, *in.superseded);
        if (op == RopeOp::store) pass_indices(launch, workspace, *in.indices, *in.table);
        return std::vector{launch};
    };
    return {family, op == RopeOp::store ? "rope_store" : "rope", dispatch};
}

}  // namespace quern::detail
