// Mamba's convolution for any device.
#include "ops/src/defs/recurrent/ssm_conv.hpp"

#include <array>

#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/recurrent/operands.hpp"

namespace quern::detail {
namespace {

void pass_filter(Launch& launch, const Call& call, const Operand& w, std::int64_t lanes) {
    pass_tensor(launch, "w", w);
    launch.define("LANES", lanes).define("TAPS", w.shape[1].value()).pass("channels", w.shape[0]);
    const auto form = call.attributes.as<SsmConvAttributes>();
    launch.define("ACTIVATION",
                  Expression(form.is_plain() ? "$0" : form.activation).code(std::array<std::string, 1>{"value"}));
}

std::vector<Launch> dispatch_ssm_conv(const Call& call, Workspace& /*workspace*/) {
    const Operand& x = call.inputs[0];
    const Size &tokens = x.shape[1], &channels = x.shape[2];
    const std::int64_t lanes = row_lanes(call.device, {&x, 1}), run = tokens.max() > 1 ? 8 : 1;
    Launch launch = spread(call.device, "generic/recurrent/conv.cl", "ssm_conv",
                           x.shape[0] * (ceil_div(tokens, run) + 1) * (channels / lanes), run * lanes);
    pass_rows(launch, "x", x);
    pass_filter(launch, call, call.inputs[1], lanes);
    pass_tensor(launch, "state", call.inputs[2]);
    launch.pass("y", call.outputs[0].address).pass("new_state", call.outputs[1].address);
    return {launch.define("RUN", run).pass("tokens", tokens)};
}

std::vector<Launch> dispatch_ssm_conv_step(const Call& call, Workspace& workspace) {
    const Operand &table = call.inputs[0], &x = call.inputs[1], &w = call.inputs[2];
    // A GPU's neighbouring items then read neighbouring filters.
    const std::int64_t lanes = call.device.kind == DeviceKind::cpu ? row_lanes(call.device, {&x, 1}) : 1;
    Launch launch = spread(call.device, "generic/recurrent/conv_step.cl", "ssm_conv_step",
                           x.shape[0] * (x.shape[2] / lanes), lanes * w.shape[1].value());
    pass_tensor(launch, "x", x);
    pass_filter(launch, call, w, lanes);
    pass_tensor(launch, "state", table);
    launch = as_link(launch.pass("y", call.outputs[1].address), call, workspace);
    return launches_on_table(launch, call, workspace, call.inputs[3], call.inputs[4]);
}

}  // namespace

void add_generic_ssm_conv(OpRegistry& registry) {
    add_variants(registry, {"ssm_conv"}, {{Family::generic, "ssm_conv", dispatch_ssm_conv}});
    add_variants(registry, {"ssm_conv_step"}, {{Family::generic, "ssm_conv_step", dispatch_ssm_conv_step}});
}

}  // namespace quern::detail
