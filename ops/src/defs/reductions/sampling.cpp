// sample_logits.
#include "ops/src/defs/reductions/sampling.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

/// One work-group walks a whole row.
constexpr std::int64_t most_choices = 1 << 24;

std::vector<TensorType> infer_sample(Inference& call) {
    expect_inputs(call, 1 + sampling_settings.size());
    const TensorType& logits = call.inputs[0];
    expect_float("the tensor of logits", logits, 1);
    const std::string rule = fmt::format("a row must have from 1 to {} logits", most_choices);
    call.require(1, logits.shape.back(), rule);
    call.require(logits.shape.back(), most_choices, rule);

    const Shape rows(logits.shape.begin(), logits.shape.end() - 1);
    expect_type("the tensor of draws", call.inputs[1], {f32, rows});
    for (std::size_t i = 1; i < sampling_settings.size(); ++i) {
        const TensorType& setting = call.inputs[i + 1];
        expect_type(sampling_settings[i], setting, {f32, setting.shape});
        expect_broadcast(sampling_settings[i], setting, rows);
    }
    return {{i32, rows}};
}

struct RowSettings {
    double draw, temperature, top_k, top_p, min_p;
};

/// Of weights whose greatest is 1, the least that the settings keep.
double least_kept_weight(std::vector<double> weights, const RowSettings& settings) {
    std::ranges::sort(weights, std::greater{});
    if (settings.top_k >= 1 && settings.top_k < static_cast<double>(weights.size())) {
        const double last = weights[static_cast<std::size_t>(settings.top_k) - 1];
        std::erase_if(weights, [&](double weight) { return weight < last; });
    }
    double least = weights.back();
    if (settings.top_p < 1) {
        double lacking = settings.top_p * std::accumulate(weights.begin(), weights.end(), 0.0);
        for (const double weight : weights) {
            least = weight, lacking -= weight;
            if (lacking <= 0) break;
        }
    }
    return settings.min_p > least ? std::min(settings.min_p, 1.0) : least;
}

std::int64_t sample_row(std::span<const double> logits, const RowSettings& settings) {
    const auto peak = std::ranges::max_element(logits);
    if (!std::isfinite(*peak) || std::ranges::any_of(logits, [](double logit) { return std::isnan(logit); })) return -1;
    if (!(settings.temperature > 0)) return peak - logits.begin();

    std::vector<double> weights(logits.size());
    std::ranges::transform(logits, weights.begin(), [&](double logit) {
        return std::isinf(logit) ? 0 : std::exp((logit - *peak) / settings.temperature);
    });
    const double least = least_kept_weight(weights, settings);
    std::ranges::replace_if(weights, [&](double weight) { return weight < least; }, 0.0);
    std::partial_sum(weights.begin(), weights.end(), weights.begin());
    const double draw = settings.draw > 0 ? std::min(settings.draw, 1 - 0x1p-24) : 0;
    return std::ranges::upper_bound(weights, draw * weights.back()) - weights.begin();
}

void reference_sample(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    const std::int64_t choices = inputs[0].shape.back();
    for (std::int64_t row = 0; row < std::ssize(outputs[0].values); ++row) {
        const auto setting = [&](std::size_t input) {
            return inputs[input].values[broadcast_index(inputs[input].shape, outputs[0].shape, row)];
        };
        outputs[0].values[row] =
            static_cast<double>(sample_row(std::span(inputs[0].values).subspan(row * choices, choices),
                                           {setting(1), setting(2), setting(3), setting(4), setting(5)}));
    }
}

}  // namespace

void detail::add_sampling(OpRegistry& registry) {
    registry.add(
        {.name = "sample_logits", .infer = infer_sample, .reference = reference_sample, .flops = [](const Call& call) {
             return call.inputs[0].count();
         }});
}

Value sample_logits(const Value& logits, const Value& draws, const SampleOptions& options, Location where) {
    const auto as_value = [&](const Term& setting) {
        if (setting.value) return *setting.value;
        return reshape(logits.builder().constant({static_cast<float>(static_cast<double>(setting.number))}), {}, where);
    };
    return apply("sample_logits",
                 {logits, draws, as_value(options.temperature), as_value(options.top_k), as_value(options.top_p),
                  as_value(options.min_p)},
                 {}, where);
}

}  // namespace quern
