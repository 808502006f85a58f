// SGD and AdamW, with PyTorch's formulas.
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_update(Inference& call, std::size_t moments) {
    expect_inputs(call, moments + 3);
    const TensorType parameter{f32, call.inputs[0].shape};
    for (const TensorType& x : std::span(call.inputs).first(moments + 2))
        if (x != parameter)
            fail<GraphError>("the parameter, its moments and its gradient must all be {}, not {}",
                             parameter.to_string(), x.to_string());
    if (call.inputs.back() != TensorType{f32, {StepFactor::count}})
        fail<GraphError>("{} does not hold the factors of a step", call.inputs.back().to_string());
    return {moments + 1, parameter};
}

void reference_update(const Attributes& attributes, const std::vector<HostArray>& in, std::vector<HostArray>& out) {
    const auto rule = attributes.as<UpdateRule>();
    const std::size_t moments = out.size() - 1;
    const std::vector<double>&gradients = in[moments + 1].values, &factors = in.back().values;
    const double rate = factors[StepFactor::rate], step = factors[StepFactor::step];
    for (std::size_t i = 0; i <= moments; ++i) out[i].values = in[i].values;
    if (step == 0) return;

    for (std::size_t i = 0; i < gradients.size(); ++i) {
        double &parameter = out[0].values[i], direction = gradients[i] * factors[StepFactor::gradient_scale];
        if (moments == 2) {
            double &mean = out[1].values[i], &square = out[2].values[i];
            mean = std::lerp(direction, mean, rule.beta1);
            square = std::lerp(direction * direction, square, rule.beta2);
            direction = mean / (1 - std::pow(rule.beta1, step)) /
                        (std::sqrt(square / (1 - std::pow(rule.beta2, step))) + rule.eps);
        }
        direction += rule.weight_decay * parameter;
        if (moments == 1) {
            double& velocity = out[1].values[i];
            velocity = velocity * rule.momentum + direction;
            direction = rule.nesterov ? direction + rule.momentum * velocity : velocity;
        }
        parameter -= rate * direction;
    }
}

std::vector<Launch> dispatch_update(const Call& call, Workspace& workspace) {
    const std::size_t moments = call.outputs.size() - 1;
    const Size count = call.inputs[0].count();
    std::vector<Operand> flat;
    for (const Operand& x : std::span(call.inputs).first(moments + 2))
        flat.push_back(dense_operand({f32, {count}}, x.address));
    const std::int64_t lanes = row_lanes(call.device, flat);

    Launch launch = spread(call.device, "generic/training/update.cl", "update", count / lanes, lanes);
    launch.define("LANES", lanes).define("MOMENTS", static_cast<std::int64_t>(moments));
    launch.pass("parameter", flat[0].address).pass("gradient", flat.back().address);
    launch.pass("factors", call.inputs.back().address);
    for (std::size_t i = 0; i < moments; ++i) launch.pass(fmt::format("moment{}", i), flat[i + 1].address);

    const auto rule = call.attributes.as<UpdateRule>();
    const auto pass = [&](const char* name, double number) { launch.pass_float(name, static_cast<float>(number)); };
    pass("weight_decay", rule.weight_decay);
    if (moments == 1) pass("momentum", rule.momentum), launch.pass("nesterov", rule.nesterov ? 1 : 0);
    if (moments == 2) {
        // A beta itself, rounded to f32, would keep few digits of its distance from 1.
        pass("pace1", 1 - rule.beta1), pass("log_beta1", std::log(rule.beta1));
        pass("pace2", 1 - rule.beta2), pass("log_beta2", std::log(rule.beta2));
        pass("eps", rule.eps);
    }
    // It meets no faults of its own, but must see those of earlier steps.
    workspace.guard(launch, "");
    return {as_stage(launch, call.device)};
}

}  // namespace

OpDefinition define_update(std::size_t moments) {
    return {.name = update_ops[moments],
            .infer = [moments](Inference& call) { return infer_update(call, moments); },
            .reference = reference_update,
            .variants = {{Family::generic, "update", dispatch_update}},
            .access = [](const Attributes&, std::size_t) { return Access::dense; },
            .updated_inputs = moments + 1,
            .internal = true};
}

}  // namespace quern::detail
