// One token's convolution and gated delta rule, as a link. See kernels/nvidia/conv_delta_step.cl.
#include "ops/src/defs/recurrent/conv_delta_step.hpp"

#include <array>

#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/generic/recurrent/operands.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {
namespace {

struct ConvDelta : ConvDeltaAttributes {
    explicit ConvDelta(const Call& call)
        : ConvDeltaAttributes(call.attributes.as<ConvDeltaAttributes>()),
          in(named_inputs<ConvDeltaInputs>(*this, call.inputs)),
          heads(in.state->shape[1].value()),
          key_width(in.state->shape[2].value()),
          value_width(in.state->shape[3].value()) {}

    /// The rows of the state that a group's items hold side by side.
    std::int64_t rows_at_once() const { return 4 * nvidia::link_items / value_width; }
    std::int64_t head_channels() const { return 2 * key_width + value_width; }

    ConvDeltaInputs<Operand> in;
    std::int64_t heads, key_width, value_width;
};

std::string conv_delta_declines(const Call& call) {
    if (auto reason = nvidia::needs_capability(call.device, 70); !reason.empty()) return reason;
    const ConvDelta step(call);
    if (step.value_width != 32 && step.value_width != 64 && step.value_width != 128)
        return "needs values of width 32, 64 or 128";
    if (step.key_width % step.rows_at_once() != 0 || step.head_channels() > nvidia::link_items)
        return fmt::format("needs keys whose width is a small multiple of {}", step.rows_at_once());
    if (step.in.w->shape[1].value() > 8) return "is for up to 8 taps";
    const auto is_aligned = [](const Operand* x) { return x == nullptr || has_aligned_rows(*x, 4); };
    return is_aligned(step.in.state) && is_aligned(step.in.gain) && is_aligned(step.in.z) ? "" : "needs aligned rows";
}

std::vector<Launch> conv_delta(const Call& call, Workspace& workspace) {
    const ConvDelta step(call);
    const ConvDeltaInputs<Operand>& in = step.in;
    const std::int64_t blocks = step.rows_at_once() / 4;
    Launch launch{"nvidia/conv_delta_step.cl", "conv_delta_step", step.heads, nvidia::link_items,
                  4 * step.head_channels() + blocks * (8 * step.value_width + 16)};
    launch.traits = LaunchTraits{.chainable = true};
    for (const auto& [name, x] : {std::pair{"past", in.past},
                                  {"state", in.state},
                                  {"x", in.x},
                                  {"w", in.w},
                                  {"gate", in.gate},
                                  {"beta", in.beta},
                                  {"gain", in.gain},
                                  {"z", in.z}})
        if (x != nullptr) pass_tensor(launch, name, *x);
    pass_table_rows(launch, workspace, *in.state, *in.from, *in.to);
    launch.pass("y", call.outputs.back().address)
        .pass("readers", workspace.counters(step.key_heads * nvidia::link_items / nvidia::warp_items));
    launch.pass_float("eps", step.eps).pass_float("scale", step.scale).pass_float("output_eps", step.output_eps);

    launch.define("HEADS", step.heads).define("KEY_HEADS", step.key_heads).define("IN_TURNS", step.in_turns);
    launch.define("KEY_WIDTH", step.key_width).define("VALUE_WIDTH", step.value_width).define("NORMED", step.normed);
    launch.define("Q_FIRST", step.q_first).define("K_FIRST", step.k_first).define("V_FIRST", step.v_first);
    const Expression activation(step.conv.is_plain() ? "$0" : step.conv.activation);
    launch.define("TAPS", in.w->shape[1].value())
        .define("ACTIVATION", activation.code(std::array<std::string, 1>{"value"}));
    const auto may_change = [&](const Operand* x) { return x != nullptr && !is_settled(workspace, *x); };
    return {launch.define("NEEDS_INPUTS_FIRST", may_change(in.from) || may_change(in.w) || may_change(in.gain))};
}

}  // namespace

void add_nvidia_conv_delta_step(OpRegistry& registry) {
    add_variants(registry, {"conv_delta_step"}, {{Family::nvidia, "conv_delta_step", conv_delta, conv_delta_declines}});
}

}  // namespace quern::detail
