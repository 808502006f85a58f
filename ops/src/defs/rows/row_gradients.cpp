#include <cmath>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

using HostRow = std::span<double>;

double dot_of_rows(HostRow a, HostRow b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void subtract_mean(HostRow row) {
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
    for (double& value : row) value -= mean;
}

void norm_gradient_of_row(const Attributes& attributes, HostRow x, HostRow g) {
    const auto norm = attributes.as<NormGradientAttributes>();
    if (norm.centered) subtract_mean(x), subtract_mean(g);
    const double count = norm.unit_length ? 1 : static_cast<double>(x.size());
    const double magnitude = std::sqrt(dot_of_rows(x, x) / count + (norm.unit_length ? 0 : norm.eps));
    const bool is_floored = norm.unit_length && magnitude < norm.eps;
    const double along = is_floored ? 0 : dot_of_rows(x, g) / (count * magnitude * magnitude);
    for (std::size_t i = 0; i < x.size(); ++i) g[i] = (g[i] - x[i] * along) / (is_floored ? norm.eps : magnitude);
}

void softmax_gradient_of_row(const Attributes& attributes, HostRow probabilities, HostRow g) {
    const double expected = dot_of_rows(probabilities, g), scale = attributes.as<SoftmaxGradientAttributes>().scale;
    for (std::size_t i = 0; i < g.size(); ++i) g[i] = probabilities[i] * (g[i] - expected) * scale;
}

/// `of_row` turns a row of g into that of the result.
OpDefinition define_row_gradient(const std::string& name, void (*of_row)(const Attributes&, HostRow x, HostRow g)) {
    const auto infer = [](Inference& call) {
        expect_inputs(call, 2);
        expect_float("x", call.inputs[0], 1);
        expect_type("the gradient", call.inputs[1], {f32, call.inputs[0].shape});
        return std::vector{call.inputs[1]};
    };
    const auto reference = [=](const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
        std::vector<double> x = inputs[0].values, &g = outputs[0].values = inputs[1].values;
        const std::size_t columns = inputs[0].shape.back();
        for (std::size_t start = 0; start < x.size(); start += columns)
            of_row(attributes, HostRow(x).subspan(start, columns), HostRow(g).subspan(start, columns));
    };
    return {.name = name, .infer = infer, .reference = reference, .traits = OpTraits{.internal = true}};
}

}  // namespace

Value norm_gradient(const Value& x, const Value& g, const NormAttributes& norm, bool unit_length) {
    return apply("norm_gradient", {x, g}, NormGradientAttributes{norm, unit_length});
}

Value softmax_gradient(const Value& probabilities, const Value& g, float scale) {
    return apply("softmax_gradient", {probabilities, g}, SoftmaxGradientAttributes{scale});
}

void add_row_gradients(OpRegistry& registry) {
    registry.add(define_row_gradient("norm_gradient", norm_gradient_of_row));
    registry.add(define_row_gradient("softmax_gradient", softmax_gradient_of_row));
}

}  // namespace quern::detail
