#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/rows/rows.hpp"
#include "quern/ops/norms.hpp"

namespace quern {

using namespace detail;

namespace {

std::vector<TensorType> infer_softmax(Inference& call) {
    const auto [scale, masked, has_slopes, has_sinks] = call.attributes.as<SoftmaxAttributes>();
    const std::size_t first_of_heads = masked ? 2 : 1;
    expect_inputs(call, first_of_heads + (has_slopes ? 1 : 0) + (has_sinks ? 1 : 0));
    const TensorType& x = call.inputs[0];
    expect_float("x", x, has_slopes || has_sinks ? 3 : 1);
    if (has_slopes && !masked) throw GraphError("ALiBi needs a mask, which the slopes multiply");
    if (masked) {
        expect_float("the mask", call.inputs[1]);
        expect_broadcast("the mask", call.inputs[1], x.shape);
    }
    for (const TensorType& of_heads : std::span(call.inputs).subspan(first_of_heads))
        if (!is_float(of_heads.type) || of_heads.shape != Shape{x.shape[x.rank() - 3]})
            fail<GraphError>("{} is not one float for each head of {}", of_heads, x);
    return {x};
}

void softmax_reference(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto [scale, masked, has_slopes, has_sinks] = attributes.as<SoftmaxAttributes>();
    const Extents& shape = outputs[0].shape;
    const auto of_head = [&](const HostArray& vector, std::int64_t at) {
        return vector.values[broadcast_index({vector.shape[0], 1, 1}, shape, at)];
    };
    for (std::int64_t start = 0; start < std::ssize(outputs[0].values); start += shape.back()) {
        const double slope = has_slopes ? of_head(inputs[2], start) : 1;
        std::vector<double> row;
        for (std::int64_t at = start; at < start + shape.back(); ++at)
            row.push_back(inputs[0].values[at] * scale +
                          (masked ? slope * inputs[1].values[broadcast_index(inputs[1].shape, shape, at)] : 0));
        if (has_sinks) row.push_back(of_head(inputs.back(), start));
        reference_softmax(row);
        std::copy_n(row.begin(), shape.back(), outputs[0].values.begin() + start);
    }
}

Gradients gradient_of_softmax(const Backward& call) {
    const auto form = call.attributes.as<SoftmaxAttributes>();
    const Value &y = call.outputs[0], &g = call.gradients[0];
    Gradients parts(call.inputs.size());
    if (call.wanted[0]) parts[0] = softmax_gradient(y, g, form.scale);
    if (form.masked && call.wanted[1]) {
        const Value of_scores = softmax_gradient(y, g, 1);
        parts[1] = form.has_slopes ? of_scores * reshape(call.inputs[2], {y.size(-3), 1, 1}) : of_scores;
    }
    // A sink has the share that the row lacks, and no gradient of its own.
    if (form.has_sinks && call.wanted.back()) parts.back() = sum((sum(as_type(y, f32)) - 1) * sum(y * g));
    return parts;
}

}  // namespace

void detail::reference_softmax(std::span<double> row) {
    double peak = -HUGE_VAL, sum = 0;
    for (const double value : row) peak = std::fmax(peak, value);
    for (double& value : row) sum += value = std::exp(value - (peak == -HUGE_VAL ? 0 : peak));
    for (double& value : row) value = sum == 0 ? 0 : value / sum;
}

// A geometric series for the greatest power of two of the heads. The others take the terms halfway between.
std::vector<float> detail::alibi_slopes(std::uint64_t heads, double max_bias) {
    const auto whole = static_cast<double>(std::bit_floor(heads));
    std::vector<float> slopes(heads);
    for (double head = 0; float& slope : slopes) {
        slope = static_cast<float>(std::exp2(-max_bias * (head < whole ? head + 1 : head - whole + 0.5) / whole));
        ++head;
    }
    return slopes;
}

void detail::add_softmax(OpRegistry& registry) {
    registry.add(
        {.name = "softmax", .infer = infer_softmax, .reference = softmax_reference, .gradient = gradient_of_softmax});
}

Value softmax(const Value& x, const SoftmaxOptions& options, Location where) {
    if (!std::isfinite(options.max_bias) || options.max_bias < 0)
        reject(where, "softmax", "max_bias cannot be {}", options.max_bias);
    const SoftmaxAttributes form{options.scale, options.mask.has_value(), options.max_bias > 0,
                                 options.sinks.has_value()};
    std::vector inputs{x};
    if (options.mask) inputs.push_back(*options.mask);
    if (form.has_slopes) {
        if (x.rank() < 3 || !x.size(-3).is_constant())
            reject(where, "softmax",
                   "x is {}, but ALiBi needs [..., heads, rows, columns] with a fixed number of heads",
                   x.tensor_type());
        inputs.push_back(x.builder().constant(alibi_slopes(x.size(-3).value(), options.max_bias)));
    }
    if (options.sinks) inputs.push_back(*options.sinks);
    return apply("softmax", inputs, form, where);
}

}  // namespace quern
