#include "ops/src/defs/reductions/weighted_sum.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/rows/softmax.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_weighted_sum(Inference& call) {
    expect_inputs(call, call.attributes.as<WeightedSumAttributes>().added ? 3 : 2);
    TensorType y = call.inputs[0];
    expect_float("x", y, 2);
    y.shape.erase(y.shape.end() - 2);
    return {y};
}

void reference_weighted_sum(const Attributes& attributes, const std::vector<HostArray>& inputs,
                            std::vector<HostArray>& outputs) {
    const auto [softmaxed, added] = attributes.as<WeightedSumAttributes>();
    const HostArray& x = inputs[0];
    const std::size_t terms = x.shape[x.shape.size() - 2], columns = x.shape.back();
    std::vector<double> weights = inputs[1].values;
    for (std::size_t first = 0; softmaxed && first < weights.size(); first += terms)
        reference_softmax(std::span(weights).subspan(first, terms));
    std::vector<double>& y = outputs[0].values;
    if (added) y = inputs[2].values;
    for (std::size_t i = 0; i < x.values.size(); ++i)
        y[i / columns / terms * columns + i % columns] += weights[i / columns] * x.values[i];
}

std::vector<Launch> dispatch_weighted_sum(const Call& call, Workspace&) {
    const auto [softmaxed, added] = call.attributes.as<WeightedSumAttributes>();
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    const std::int64_t terms = x.shape[x.rank() - 2].value(), columns = x.shape.back().value();
    const std::int64_t lanes = row_lanes(call.device, std::vector{x, added ? call.inputs[2] : x}, call.outputs);
    // A CPU's item takes a whole row, and so makes its weights once.
    const std::int64_t span = call.device.kind == DeviceKind::cpu ? columns / lanes : 1;
    Launch launch = spread(call.device, "generic/reductions/weighted_sum.cl", "weighted_sum",
                           rows_of(y.shape) * (columns / lanes / span), terms * span * lanes);
    launch.define("LANES", lanes).define("TERMS", terms).define("SOFTMAXED", softmaxed).define("ADDED", added);
    launch.pass("x", x.address).pass("weights", call.inputs[1].address).pass("y", y.address);
    if (added) launch.pass("addend", call.inputs[2].address);
    return {as_stage(launch.pass("columns", columns).pass("span", span), call.device)};
}

}  // namespace

void add_weighted_sum(OpRegistry& registry) {
    registry.add({.name = "weighted_sum",
                  .infer = infer_weighted_sum,
                  .reference = reference_weighted_sum,
                  .variants = {{Family::generic, "weighted_sum", dispatch_weighted_sum}},
                  .access = [](const Attributes&, std::size_t) { return Access::dense; },
                  .internal = true});
}

}  // namespace quern::detail
