#include "graph/src/run/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/src/ir/interpreter.hpp"
#include "ops/src/defs/product/product.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

double single_value_limit(double expected, double typical, double tolerance) {
    return 20 * tolerance * (typical + std::abs(expected));
}

double squared_distance(const HostArray& a, const HostArray& b) {
    double sum = 0;
    for (std::size_t i = 0; i < a.values.size(); ++i) sum += (a.values[i] - b.values[i]) * (a.values[i] - b.values[i]);
    return sum;
}

/// A last bit can tip a value, or a whole block's scale, the other way. So blocks need not be those of the host's
/// encoder, but must be about as close to the exact values.
std::string block_discrepancy(const HostArray& actual, const HostArray& exact) {
    const HostArray rounded = to_host_array(exact.type, exact.shape, to_bytes(exact));
    if (squared_distance(actual, exact) <= 1.1 * squared_distance(rounded, exact)) return "";
    return discrepancy(actual.values, rounded.values, 0);
}

/// An error in its last f32 bits can also tip the rounding of a 16-bit value inside a fused expression.
double rounding_within(const Attributes& attributes) {
    double rounding = 0;
    for (const char* name : {"expression", "epilogue"}) {
        const auto entry = attributes.entries.find(name);
        if (entry == attributes.entries.end() || !std::holds_alternative<std::string>(entry->second)) continue;
        for (const std::string& word : split_words(std::get<std::string>(entry->second)))
            rounding = std::max(rounding, word == "f16" ? 0x1p-11 : word == "bf16" ? 0x1p-8 : 0);
    }
    return rounding;
}

}  // namespace

std::string discrepancy(std::span<const double> actual, std::span<const double> expected, double tolerance) {
    const std::size_t count = expected.size();
    if (actual.size() != count) return fmt::format("there are {} values, not {}", actual.size(), count);
    const auto describe = [&](std::size_t i) {
        return fmt::format("value {} of {} is {}, not {}", i, count, actual[i], expected[i]);
    };

    double error = 0, norm = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const double got = actual[i], wanted = expected[i];
        if (std::isfinite(got) && std::isfinite(wanted)) {
            error += (got - wanted) * (got - wanted);
            norm += wanted * wanted;
        } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
            return describe(i);
        }
    }
    if (error == 0) return "";

    const double relative = std::sqrt(error / norm), typical = std::sqrt(norm / static_cast<double>(count));
    std::string summary = fmt::format("the relative L2 error is {:.3g}, with {:.3g} allowed", relative, tolerance);
    for (std::size_t i = 0; i < count; ++i)
        if (std::abs(actual[i] - expected[i]) > single_value_limit(expected[i], typical, tolerance))
            return describe(i) + "; " + summary;
    return relative > tolerance ? summary : "";
}

std::string discrepancy(const HostArray& actual, const HostArray& expected, double tolerance) {
    const Type type = expected.type;
    if (is_quantized(type)) return block_discrepancy(actual, expected);
    if (actual.exact->size() == expected.exact->size())
        if (const auto [got, wanted] = std::ranges::mismatch(*actual.exact, *expected.exact);
            got != actual.exact->end())
            return fmt::format("value {} of {} is {}, not {}", got - actual.exact->begin(), actual.exact->size(), *got,
                               *wanted);
    // An error in its last f32 bits can tip a 16-bit result's rounding the other way.
    const double rounding = type == f16 ? 0x1p-11 : type == bf16 ? 0x1p-8 : 0;
    return discrepancy(actual.values, expected.values, is_integer(type) ? 0 : tolerance + rounding);
}

std::string gross_discrepancy(std::span<const double> actual, std::span<const double> expected, double tolerance) {
    // The median, since a value near a pole would swamp a mean.
    std::vector<double> sizes;
    for (const double value : expected)
        if (std::isfinite(value)) sizes.push_back(std::abs(value));
    std::ranges::sort(sizes);
    const double typical = sizes.empty() ? 0 : sizes[sizes.size() / 2];

    std::size_t wrong = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const double got = actual[i], wanted = expected[i];
        const bool is_close = std::isfinite(wanted)
                                  ? std::abs(got - wanted) <= single_value_limit(wanted, typical, tolerance)
                                  : got == wanted || (std::isnan(got) && std::isnan(wanted));
        wrong += is_close ? 0 : 1;
    }
    return wrong > expected.size() / 10 ? fmt::format("{} of {} values are wrong", wrong, expected.size()) : "";
}

double tolerance_of(const Task& task, Precision precision) {
    // The ops that may round are the products and their kin, which are those that count their own flops.
    const auto is_narrow = [](const Operand& input) { return input.type != f32 && !is_integer(input.type); };
    const bool may_round = task.node.op->flops && precision != Precision::exact &&
                           (precision == Precision::fastest || std::ranges::any_of(task.inputs, is_narrow));
    const auto is_only_rounded = [](const Operand& y) {
        return y.layout->rounding && y.layout->rounding->plain_bytes == 0;
    };
    if (!may_round && std::ranges::none_of(task.outputs, is_only_rounded))
        return 1e-4 + rounding_within(task.node.attributes);
    // A gate multiplies two rounded products, whose errors add up.
    return task.node.attributes.entries.contains("paired") && task.node.attributes.as<ProductAttributes>().paired
               ? 2e-2
               : 1e-2;
}

}  // namespace quern::detail
