#include "ops/src/defs/rows/norms.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/rows/row_gradients.hpp"
#include "ops/src/families/cpu/runs.hpp"
#include "ops/src/families/generic/rows/launches.hpp"
#include "quern/ops/norms.hpp"
#include "quern/ops/views.hpp"

namespace quern {
namespace detail {

void pass_norm(Launch& launch, const NormAttributes& norm, std::span<const Operand> inputs) {
    launch.define("CENTERED", norm.centered).pass_float("eps", norm.eps);
    if (norm.gain) pass_tensor(launch, "gain", inputs[1]);
    if (norm.bias) pass_tensor(launch, "bias", inputs[norm.input_count() - 1]);
    if (norm.added) pass_rows(launch, "addend", inputs.back());
}

Launch norm_launch(const Call& call, const NormAttributes& norm) {
    Launch launch = whole_rows_launch(call, "generic/rows/norm.cl", "norm",
                                      row_lanes(call.device, std::span(call.inputs).first(norm.input_count())));
    pass_norm(launch, norm, call.inputs);
    return launch;
}

std::vector<double> reference_norm(const NormAttributes& norm, std::span<const HostArray> inputs) {
    std::vector<double> y = inputs[0].values;
    const std::size_t columns = inputs[0].shape.back();
    const auto count = static_cast<double>(columns);
    for (std::size_t start = 0; start < y.size(); start += columns) {
        const auto row = std::span(y).subspan(start, columns);
        const double mean = norm.centered ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
        for (double& value : row) value -= mean;
        const double deviation =
            std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count + norm.eps);
        for (std::size_t i = 0; i < columns; ++i)
            row[i] = row[i] / deviation * (norm.gain ? inputs[1].values[i] : 1) +
                     (norm.bias ? inputs[norm.input_count() - 1].values[i] : 0);
    }
    if (norm.added) std::ranges::transform(y, inputs.back().values, y.begin(), std::plus{});
    return y;
}

namespace {

std::vector<TensorType> infer_norm(Inference& call) {
    const auto norm = call.attributes.as<NormAttributes>();
    expect_inputs(call, norm.input_count() + (norm.added ? 1 : 0));
    for (const auto& input : call.inputs) expect_float("x", input, 1);
    if (std::isnan(norm.eps) || norm.eps < 0) fail<GraphError>("eps is {}, but must be zero or more", norm.eps);
    return {call.inputs[0]};
}

void reference_row_norm(const Attributes& attributes, const std::vector<HostArray>& inputs,
                        std::vector<HostArray>& outputs) {
    outputs[0].values = reference_norm(attributes.as<NormAttributes>(), inputs);
}

void reference_l2_norm(const Attributes& attributes, const std::vector<HostArray>& inputs,
                       std::vector<HostArray>& outputs) {
    const double eps = attributes.as<NormAttributes>().eps;
    std::vector<double>& y = outputs[0].values = inputs[0].values;
    for (std::size_t start = 0; start < y.size(); start += inputs[0].shape.back()) {
        const auto row = std::span(y).subspan(start, inputs[0].shape.back());
        const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
        for (double& value : row) value /= std::max(length, eps);
    }
}

std::vector<Variant> norm_variants(bool unit_length) {
    const auto completed = [=](std::vector<Launch> launches, const Call& call) {
        for (Launch& launch : launches) {
            pass_norm(launch, call.attributes.as<NormAttributes>(), call.inputs);
            if (unit_length) launch.define("UNIT_LENGTH", 1);
        }
        return launches;
    };
    const auto on_cpu = [=](const Call& call, Workspace&) {
        return completed({cpu_rows_launch(call, "cpu/norm.cl", "norm_runs")}, call);
    };
    const auto cpu_declines = [](const Call& call) {
        // The generic kernel can be a stage of one token's persistent kernel.
        const Shape& shape = call.inputs[0].shape;
        return rows_of(shape).max() == 1 || count_of(shape).max() <= 8192 ? "is for more rows"
                                                                          : declines_cpu_rows(call);
    };
    const auto generic = [=](const Call& call, Workspace& workspace) {
        return completed(
            row_stages(call, workspace, "generic/rows/norm.cl", "norm", row_lanes(call.device, call.inputs)), call);
    };
    return row_variants({Family::cpu, "norm", on_cpu, cpu_declines}, {Family::generic, "norm", generic});
}

template <bool unit_length>
Gradients gradient_of_norm(const Backward& call) {
    const auto norm = call.attributes.as<NormAttributes>();
    if (norm.input_count() > 1) throw GraphError("a fused norm has no gradient");
    return {norm_gradient(call.inputs[0], call.gradients[0], norm, unit_length)};
}

}  // namespace

void add_norms(OpRegistry& registry) {
    for (const char* name : {"rms_norm", "layer_norm"})
        registry.add({.name = name,
                      .infer = infer_norm,
                      .reference = reference_row_norm,
                      .variants = norm_variants(false),
                      .gradient = gradient_of_norm<false>});
    registry.add({.name = "l2_norm",
                  .infer = infer_norm,
                  .reference = reference_l2_norm,
                  .variants = norm_variants(true),
                  .gradient = gradient_of_norm<true>});
    registry.add_composite("group_norm");
}

}  // namespace detail

using namespace detail;

Value rms_norm(const Value& x, const NormOptions& options, Location where) {
    return apply("rms_norm", {x}, Attributes::from(NormAttributes{.centered = false, .eps = options.eps}), where);
}

Value layer_norm(const Value& x, const NormOptions& options, Location where) {
    return apply("layer_norm", {x}, Attributes::from(NormAttributes{.centered = true, .eps = options.eps}), where);
}

Value group_norm(const Value& x, std::int64_t groups, const NormOptions& options, Location where) {
    if (!is_float(x.type()) || x.rank() < 2 || groups < 1 || !x.shape()[1].is_multiple_of(groups))
        reject("group_norm",
               fmt::format("x is {}, but must be [batch, channels, ...] of floats, with channels for {} equal groups",
                           x.tensor_type().to_string(), groups),
               where);
    const Shape rows{x.shape()[0], groups, count_of(std::span(x.shape()).subspan(1)) / groups};
    return reshape(layer_norm(reshape(x, rows, where), options, where), x.shape(), where);
}

Value l2_norm(const Value& x, const L2NormOptions& options, Location where) {
    return apply("l2_norm", {x}, Attributes::from(NormAttributes{.eps = options.eps}), where);
}

}  // namespace quern
