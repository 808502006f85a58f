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

/// `mask` has all four axes.
void pass_mask(Launch& launch, const Operand& mask) {
    pass_tensor(launch, "mask", mask);
    launch.pass("mask_batch", mask.strides[0]).pass("mask_head", mask.strides[1]).pass("mask_query", mask.strides[2]);
    launch.define("MASK_BY_HEAD", mask.strides[1] != 0).define("MASK_BY_QUERY", mask.strides[2] != 0);
    std::int64_t lanes = 8;
    while (!has_aligned_rows(mask, lanes)) lanes /= 2;
    launch.define("MASK_STEP", mask.strides[3] != 0).define("MASK_LANES", lanes);
}

/// The stride from one sequence to the next, where `back` axes from the end is the batch axis.
Size batch_stride(const Operand& x, std::size_t back) {
    return from_end(x.shape, back) == 1 ? 0 : from_end(x.strides, back);
}

/// Passes what kernels/lib/attention/rotation.cl needs.
void pass_rotation(Launch& launch, const RopeAttributes& rope, const Operand& positions, const Operand& frequencies) {
    launch.define("NEOX", rope.style == RopeStyle::neox)
        .define("TURNED_PAIRS", frequencies.shape[0].value() / rope.section_count());
    launch.pass("positions", positions.address).pass("frequencies", frequencies.address);
    if (rope.sections > 1) launch.define("SECTIONS", rope.sections).pass("section_stride", positions.strides[0]);
    if (rope.magnitude != 1) launch.define("MAGNIFIED", 1).pass_float("magnitude", rope.magnitude);
}

void pass_work_on_q(Launch& launch, const TurnedAttentionAttributes& form, const auto& in) {
    launch.define("TURNED", form.turned);
    if (form.turned) pass_rotation(launch, form.rope, *in.position, *in.frequencies);
    if (form.normed) pass_tensor(launch.pass_float("eps", form.eps), "q_gain", *in.q_gain);
}

}  // namespace

void pass_fault(Launch& launch, Workspace& workspace, const std::string& kind, std::string message) {
    Launch guarded;
    workspace.guard(guarded, std::move(message));
    launch.pass("fault", guarded.arguments.at("fault"))
        .pass("fault_code_of_" + kind, guarded.arguments.at("fault_code"));
}

Operand Attention::mask() const { return broadcast_to(*extras.mask, {batches, heads, queries, keys}); }

void Attention::pass_options(Launch& launch, Workspace& workspace) const {
    launch.define("HEADS", heads)
        .define("KEY_HEADS", key_heads)
        .define("KEY_WIDTH", key_width)
        .define("VALUE_WIDTH", value_width);
    launch.define("CAUSAL", causal).define("RING", ring).define("PAGE_SIZE", page_size);
    launch.pass("queries", queries).pass("keys", keys).pass_float("scale", scale);
    if (window != 0) launch.define("WINDOWED", 1).pass("window", window);
    if (soft_cap != 0) launch.define("SOFT_CAPPED", 1).pass_float("soft_cap", soft_cap);
    if (has_slopes) pass_tensor(launch, "slopes", *extras.slopes);
    if (has_sinks) pass_tensor(launch, "sinks", *extras.sinks);
    if (masked) pass_mask(launch, mask());
    if (has_lengths) {
        pass_tensor(launch, "lengths", *extras.lengths);
        pass_fault(launch, workspace, "length", length_fault(*this, k.to_string()));
    }
    if (page_size != 0) {
        launch.pass("pages", extras.pages->address).pass("pages_batch", batch_stride(*extras.pages, 2));
        pass_fault(launch.pass("pool_pages", k.shape[0] / page_size), workspace, "page",
                   page_fault(*this, k.to_string()));
    }
}

void Attention::pass_operands(Launch& launch, const Call& call, Workspace& workspace, bool fixed_strides) const {
    pass_options(launch.pass("y", call.outputs.back().address), workspace);
    for (const auto& [name, x] : {std::pair<std::string, const Operand&>{"q", q}, {"k", k}, {"v", v}}) {
        pass_tensor(launch, name, x);
        for (const auto& [field, stride] : {std::pair{name + "_batch", batch_stride(x, 4)},
                                            {name + "_token", from_end(x.strides, 3)},
                                            {name + "_head", from_end(x.strides, 2)}}) {
            if (fixed_strides && stride.is_constant())
                launch.define("stride_of_" + field, stride.value());
            else
                launch.define("stride_of_" + field, "a->" + field).pass(field, stride);
        }
    }
    define_decoder(launch, "K_", k), define_decoder(launch, "V_", v);
}

std::int64_t most_splits_for(const Launch& launch, std::int64_t wanted_groups) {
    return std::min<std::int64_t>(64, wanted_groups / std::max<std::int64_t>(1, launch.groups.max()));
}

Launch merge_of_splits(const Call& call, Workspace& workspace, const Size& splits, std::int64_t most_splits) {
    const Operand& y = call.outputs.back();
    const Size results = rows_of(y.shape);
    const std::int64_t value_width = y.shape.back().value();
    const Address parts = workspace.scratch(results.max() * most_splits * (value_width + 2) * 4);
    return spread(call.device, "generic/attention/merge_splits.cl", "merge_splits", results * value_width)
        .define("VALUE_WIDTH", value_width)
        .pass("parts", parts)
        .pass("splits", splits)
        .pass("y", y.address);
}

std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys) {
    const std::int64_t most_splits = most_splits_for(launch, wanted_groups);
    const bool split = most_splits > 1 && reach.max() > 2 * least_keys;
    const Size splits = split ? min(reach / least_keys + 1, most_splits) : 1;
    launch.define("SPLIT", split).pass("splits", splits).groups = launch.groups * splits;
    if (!split) return {launch};
    const Launch merge = merge_of_splits(call, workspace, splits, most_splits);
    return {launch.pass("y", merge.arguments.at("parts")), as_link(merge, call, workspace)};
}

TurnedAttention::TurnedAttention(const Call& call)
    : Attention(call),
      fused(call.attributes.as<TurnedAttentionAttributes>()),
      in(named_inputs<TurnedAttentionInputs>(fused, call.inputs)) {}

void TurnedAttention::pass_turned(Launch& launch, const Call& call, Workspace& workspace) const {
    pass_operands(launch, call, workspace, true);
    pass_work_on_q(launch, fused, in);
}

AttentionStep::AttentionStep(const Call& call)
    : Attention(of_step(call)),
      fused(call.attributes.as<AttentionStepAttributes>()),
      in(named_inputs<AttentionStepInputs>(fused, call.inputs)),
      new_k(*in.k),
      new_v(*in.v) {}

void AttentionStep::pass_step(Launch& launch, const Call& call, Workspace& workspace) const {
    // Each argument more makes the record of every link in a persistent kernel longer.
    pass_operands(launch.define("NORMED_VALUES", fused.normed_values), call, workspace, true);
    if (is_quantized(k.type)) launch.define("K_WRITTEN", 1);
    if (is_quantized(v.type)) launch.define("V_WRITTEN", 1);
    pass_tensor(launch, "new_k", new_k), pass_tensor(launch, "new_v", new_v);
    pass_indices(launch, workspace, *in.index, *in.key_cache);
    if (fused.two_indices) pass_tensor(launch, "value_index", *in.value_index);
    pass_work_on_q(launch, fused, in);
    if (fused.normed) pass_tensor(launch, "k_gain", *in.k_gain);
}

Variant rope_variant(Family family, RopeOp op, Launch (*make_launch)(const Capabilities&, const Operand& x)) {
    const auto dispatch = [=](const Call& call, Workspace& workspace) {
        const auto rope = call.attributes.as<RopeAttributes>();
        const auto in = named_inputs<RopeInputs>(op, call.inputs);
        const Operand& x = *in.x;
        Launch launch = as_link(make_launch(call.device, x), call, workspace);
        pass_rows(launch, "x", x);
        // A table may hold the heads of a row on one axis.
        const Operand& y = call.outputs[0];
        pass_rows(launch, "y",
                  stores_heads(op) ? cache_by_heads(y, from_end(x.shape, 2), x.shape.back()).value_or(y) : y);
        pass_rotation(launch, rope, *in.positions, *in.frequencies);
        launch.define("WIDTH", x.shape.back().value())
            .pass("heads", x.shape[x.rank() - 2])
            .pass("tokens", count_of(std::span(in.positions->shape).subspan(rope.sections == 0 ? 0 : 1)));
        if (norms_heads(op))
            pass_tensor(launch.pass_float("eps", call.attributes.as<NormedRopeAttributes>().eps), "gain", *in.gain);
        if (in.superseded != nullptr) pass_superseded(launch, *in.superseded);
        if (stores_heads(op)) pass_indices(launch, workspace, *in.indices, *in.table);
        return std::vector{launch};
    };
    return {family, stores_heads(op) ? "rope_store" : "rope", dispatch};
}

}  // namespace quern::detail
