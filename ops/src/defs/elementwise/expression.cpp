// The table of elementwise ops, and expressions of them.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>
#include <numbers>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops/construction.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

double host_maximum(double a, double b) { return a > b || std::isnan(a) ? a : b; }
double host_minimum(double a, double b) { return a < b || std::isnan(a) ? a : b; }
double host_sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double host_hardsigmoid(double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }
double host_gelu(double x) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// The words in which the table writes gradients.
using Formula = const Expression&;
Expression op_of(std::string_view op, Formula x) { return Expression::of(op, {x}); }
Expression is_below(Formula a, Formula b) { return Expression::of("less", {a, b}); }
Expression greater(Formula a, Formula b) { return Expression::of("maximum", {a, b}); }
Expression is_same(Formula a, Formula b) { return Expression::of("equal", {a, b}); }
Expression either(Formula condition, Formula a, Formula b = 0.0) { return Expression::of("where", {condition, a, b}); }
Expression unless(Formula condition, Formula a) { return either(condition, 0.0, a); }

/// All of g goes to the greater, and half of it to each of two that are equal.
Expression if_greater(Formula a, Formula b, Formula g) {
    return unless(is_below(a, b), g * either(is_same(a, b), .5, 1));
}
/// The slope of x * sigmoid(u), given x times the slope of u.
Expression gated_slope(Formula u, Formula x_du) { return op_of("sigmoid", u) * (1 + x_du * (1 - op_of("sigmoid", u))); }
Expression gelu_slope(Formula x) {
    constexpr double linear = 1.5957691216, cubic = linear * 0.044715;
    return gated_slope(x * (linear + cubic * op_of("square", x)), x * (linear + 3 * cubic * op_of("square", x)));
}
Expression normal_density(Formula x) {
    return op_of("exp", -.5 * op_of("square", x)) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}
/// gelu_erf(x) / x is the normal distribution's function. Near zero that is one half, to the last bit.
Expression normal_share(Formula x) { return either(is_below(op_of("abs", x), 1e-9), .5, op_of("gelu_erf", x) / x); }
Expression is_on_ramp(Formula x) { return is_below(op_of("abs", x), 3); }

// A reference, as an expression of the operands a, b and c.
#define ON_HOST(result) \
    [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) { return static_cast<double>(result); }
// The gradient of each operand, as an expression of a, b, c, the result y and its gradient g.
#define BACK(...)                                                                                                      \
    []([[maybe_unused]] Formula a, [[maybe_unused]] Formula b, [[maybe_unused]] Formula c, [[maybe_unused]] Formula y, \
       [[maybe_unused]] Formula g) { return std::vector<Expression>{__VA_ARGS__}; }
// The reference for integers, in which sums and products of `bits` wrap around.
#define ON_INTEGERS(result)                                                                \
    [](std::int64_t a, [[maybe_unused]] std::int64_t b, [[maybe_unused]] std::int64_t c) { \
        return static_cast<std::int64_t>(result);                                          \
    }
std::uint64_t bits(std::int64_t x) { return static_cast<std::uint64_t>(x); }

constexpr auto elementwise_rows = std::to_array<Elementwise>({
    {"add", 2, "{0} + {1}", ON_HOST(a + b), BACK(g, g), ON_INTEGERS(bits(a) + bits(b))},
    {"sub", 2, "{0} - {1}", ON_HOST(a - b), BACK(g, op_of("neg", g)), ON_INTEGERS(bits(a) - bits(b))},
    {"mul", 2, "{0} * {1}", ON_HOST((a * b)), BACK((g * b), (g * a)), ON_INTEGERS(bits(a) * bits(b))},
    {"div", 2, "{0} / {1}", ON_HOST(a / b), BACK(g / b, op_of("neg", g) * y / b)},
    {"pow", 2, "power_of({0}, {1})", ON_HOST(std::pow(a, b)),
     BACK(either(b, g* b* Expression::of("pow", {a, b - 1})), g* y* op_of("log", either(a, a, 1)))},
    {"maximum", 2, "greater_of({0}, {1})", ON_HOST(host_maximum(a, b)), BACK(if_greater(a, b, g), if_greater(b, a, g)),
     ON_INTEGERS(std::max(a, b))},
    {"minimum", 2, "lesser_of({0}, {1})", ON_HOST(host_minimum(a, b)), BACK(if_greater(b, a, g), if_greater(a, b, g)),
     ON_INTEGERS(std::min(a, b))},
    {"clamp", 3, "lesser_of(greater_of({0}, {1}), {2})", ON_HOST(host_minimum(host_maximum(a, b), c)),
     BACK(if_greater(a, b, if_greater(c, greater(a, b), g)), if_greater(b, a, if_greater(c, greater(a, b), g)),
          if_greater(greater(a, b), c, g)),
     ON_INTEGERS(std::min(std::max(a, b), c))},
    {"equal", 2, "ONE_IF({0} == {1})", ON_HOST(a == b), BACK(), ON_INTEGERS(a == b)},
    {"less", 2, "ONE_IF({0} < {1})", ON_HOST(a < b), BACK(), ON_INTEGERS(a < b)},
    {"where", 3, "{0} != (Real)0 ? {1} : {2}", ON_HOST(a != 0 ? b : c), BACK(0.0, either(a, g), unless(a, g)),
     ON_INTEGERS(a != 0 ? b : c)},

    {"abs", 1, "absolute({0})", ON_HOST(std::abs(a)), BACK(op_of("sign", a) * g),
     ON_INTEGERS(a < 0 ? 0 - bits(a) : bits(a))},
    {"neg", 1, "-{0}", ON_HOST(-a), BACK(op_of("neg", g)), ON_INTEGERS(0 - bits(a))},
    {"sign", 1, "ONE_IF({0} > (Real)0) - ONE_IF({0} < (Real)0)", ON_HOST((a > 0) - (a < 0)), BACK(),
     ON_INTEGERS((a > 0) - (a < 0))},
    {"step", 1, "ONE_IF({0} > (Real)0)", ON_HOST(a > 0), BACK(), ON_INTEGERS(a > 0)},
    {"square", 1, "{0} * {0}", ON_HOST((a * a)), BACK(2 * a * g), ON_INTEGERS(bits(a) * bits(a))},
    {"sqrt", 1, "sqrt({0})", ON_HOST(std::sqrt(a)), BACK(g / (2 * y))},
    {"rsqrt", 1, "rsqrt({0})", ON_HOST(1 / std::sqrt(a)), BACK(-.5 * y * y * y * g)},
    {"exp", 1, "exp_of({0})", ON_HOST(std::exp(a)), BACK((g * y))},
    {"log", 1, "log_of({0})", ON_HOST(std::log(a)), BACK(g / a)},
    {"sin", 1, "sin_of({0})", ON_HOST(std::sin(a)), BACK(op_of("cos", a) * g)},
    {"cos", 1, "cos_of({0})", ON_HOST(std::cos(a)), BACK(op_of("sin", a) * op_of("neg", g))},
    {"floor", 1, "floor({0})", ON_HOST(std::floor(a)), BACK()},
    {"ceil", 1, "ceil({0})", ON_HOST(std::ceil(a)), BACK()},
    {"round", 1, "round({0})", ON_HOST(std::round(a)), BACK()},
    {"trunc", 1, "trunc({0})", ON_HOST(std::trunc(a)), BACK()},

    {"relu", 1, "relu({0})", ON_HOST(host_maximum(a, 0)), BACK(either(y, g)), ON_INTEGERS(a > 0 ? a : 0)},
    {"leaky_relu", 2, "{0} > 0.0f ? {0} : {0} * {1}", ON_HOST(a > 0 ? a : a * b),
     BACK(either(is_below(0.0, a), g, g* b), unless(is_below(0.0, a), g* a))},
    {"elu", 2, "{0} > 0.0f ? {0} : expm1_of_gap({0}) * {1}", ON_HOST(a > 0 ? a : std::expm1(a) * b),
     BACK(either(is_below(0.0, a), g, g* b* op_of("exp", a)), unless(is_below(0.0, a), g*(op_of("exp", a) - 1)))},
    {"gelu", 1, "gelu({0})", ON_HOST(host_gelu(a)), BACK(gelu_slope(a) * g)},
    {"gelu_erf", 1, "gelu_erf({0})", ON_HOST(a / 2 * std::erfc(-a / std::sqrt(2.0))),
     BACK((normal_share(a) + a * normal_density(a)) * g)},
    {"gelu_quick", 1, "{0} / one_plus_exp(-1.702f * {0})", ON_HOST(host_sigmoid(1.702 * a) * a),
     BACK(gated_slope(1.702 * a, 1.702 * a) * g)},
    {"silu", 1, "silu({0})", ON_HOST(host_sigmoid(a) * a), BACK(gated_slope(a, a) * g)},
    {"sigmoid", 1, "1.0f / one_plus_exp(-{0})", ON_HOST(host_sigmoid(a)), BACK((1 - y) * y * g)},
    {"tanh", 1, "tanh_of({0})", ON_HOST(std::tanh(a)), BACK((1 - y * y) * g)},
    {"hardsigmoid", 1, "hardsigmoid({0})", ON_HOST(host_hardsigmoid(a)), BACK(either(is_on_ramp(a), g / 6))},
    {"hardswish", 1, "hardsigmoid({0}) * {0}", ON_HOST(host_hardsigmoid(a) * a),
     BACK(either(is_on_ramp(a), a / 3 + .5, op_of("step", a)) * g)},
    {"softplus", 1, "relu({0}) + log1p_of_share(exp_of_gap(-fabs({0})))", ON_HOST(a > 40 ? a : std::log1p(std::exp(a))),
     BACK(op_of("sigmoid", a) * g)},

    {"swiglu", 2, "silu({0}) * {1}", ON_HOST(host_sigmoid(a) * a * b),
     BACK(gated_slope(a, a) * b * g, op_of("silu", a) * g)},
    {"geglu", 2, "gelu({0}) * {1}", ON_HOST(host_gelu(a) * b), BACK(gelu_slope(a) * b * g, op_of("gelu", a) * g)},
    {"reglu", 2, "relu({0}) * {1}", ON_HOST(host_maximum(a, 0) * b),
     BACK(either(is_below(0.0, a), g* b), op_of("relu", a) * g)},
});
#undef ON_HOST
#undef BACK
#undef ON_INTEGERS

std::uint64_t number_after_mark(const std::string& word) {
    std::uint64_t number = 0;
    const auto [end, error] =
        std::from_chars(word.data() + 1, word.data() + word.size(), number, word[0] == '$' ? 10 : 16);
    if (error != std::errc{} || *end != '\0') fail<GraphError>("'{}' has no meaning in an expression", word);
    return number;
}

/// Works through postfix words with a stack of Results.
template <class Result, class Number, class Apply>
Result fold_words(const std::vector<std::string>& words, std::span<const Result> inputs, Number number, Apply apply) {
    std::vector<Result> stack;
    for (const auto& word : words) {
        if (word[0] == '#') {
            stack.push_back(number(std::bit_cast<double>(number_after_mark(word))));
        } else if (word[0] == '%') {
            stack.push_back(number(static_cast<std::int64_t>(number_after_mark(word))));
        } else if (word[0] == '$' && number_after_mark(word) < inputs.size()) {
            stack.push_back(inputs[number_after_mark(word)]);
        } else {
            const auto* row = std::ranges::find(elementwise_rows, word, &Elementwise::name);
            if (row == elementwise_rows.end() || stack.size() < row->arity)
                fail<GraphError>("'{}' is misplaced in an expression", word);
            const std::size_t first = stack.size() - row->arity;
            stack.resize(first + 3);
            stack[first] = apply(*row, stack[first], stack[first + 1], stack[first + 2]);
            stack.resize(first + 1);
        }
    }
    if (stack.size() != 1) fail<GraphError>("the expression '{}' does not have one result", join(words, " "));
    return stack[0];
}

/// A part of an expression, and how it changes with one input.
struct Changing {
    Expression value = 0.0;
    std::optional<Expression> change{};
};

/// The chain rule. An op's gradients are linear in g, so they also carry changes forward.
std::optional<Expression> change_of(const Elementwise& row, const std::array<Changing, 3>& operands, Formula result) {
    std::optional<Expression> total;
    for (std::size_t k = 0; k < row.arity; ++k) {
        const auto& change = operands.at(k).change;
        if (!change) continue;
        const auto parts = row.gradients(operands[0].value, operands[1].value, operands[2].value, result, *change);
        if (k < parts.size() && parts[k].text() != Expression(0.0).text()) total = total ? *total + parts[k] : parts[k];
    }
    return total;
}

}  // namespace

std::span<const Elementwise> elementwise_table() { return elementwise_rows; }

std::string number_code(const Literal& number) {
    const auto whole = number.whole();
    // OpenCL C reads a negative number as a positive one with a sign, and 2⁶³ is no long.
    if (whole == std::numeric_limits<std::int64_t>::min()) return "(Real)(LONG_MIN)";
    const auto real = static_cast<double>(number);
    const bool is_minus_zero = real == 0 && std::signbit(real);
    if (whole && !is_minus_zero) return fmt::format("(Real)({}L)", *whole);
    return fmt::format("(Real)(as_float(0x{:x}u))", std::bit_cast<std::uint32_t>(static_cast<float>(real)));
}

Expression::Expression(std::string_view text) : words_(split_words(text)) {}

std::string Expression::text() const { return join(words_, " "); }

Expression Expression::input(std::size_t index) { return Expression(fmt::format("${}", index)); }

// Numbers are written as their bits, which keeps them exact and free of the locale.
Expression Expression::number(const Literal& value) {
    const auto whole = value.whole();
    if (whole && !fits_double(value)) return Expression(fmt::format("%{:x}", bits(*whole)));
    const double kept = whole ? static_cast<double>(value) : static_cast<float>(value);
    return Expression(fmt::format("#{:x}", std::bit_cast<std::uint64_t>(kept)));
}

Expression Expression::substituted(std::span<const Expression> inputs) const {
    Expression result("");
    for (const auto& word : words_) {
        if (word[0] == '$')
            std::ranges::copy(inputs[number_after_mark(word)].words_, std::back_inserter(result.words_));
        else
            result.words_.push_back(word);
    }
    return result;
}

Expression Expression::of(std::string_view op, std::initializer_list<Expression> operands) {
    Expression result("");
    for (const Expression& operand : operands) std::ranges::copy(operand.words_, std::back_inserter(result.words_));
    result.words_.emplace_back(op);
    return result;
}

bool Expression::uses(std::size_t input) const { return std::ranges::count(words_, fmt::format("${}", input)) > 0; }

std::optional<Expression> Expression::gradient(std::size_t input, std::size_t inputs) const {
    std::vector<Changing> leaves(inputs);
    for (std::size_t k = 0; k < inputs; ++k) leaves[k].value = Expression::input(k);
    leaves[input].change = Expression::input(inputs + 1);
    const auto apply = [&](const Elementwise& row, const Changing& a, const Changing& b, const Changing& c) {
        const Expression value = row.arity == 1   ? of(row.name, {a.value})
                                 : row.arity == 2 ? of(row.name, {a.value, b.value})
                                                  : of(row.name, {a.value, b.value, c.value});
        const bool is_result = value.length() == length();
        return Changing{value, change_of(row, {a, b, c}, is_result ? Expression::input(inputs) : value)};
    };
    return fold_words<Changing>(
               words_, leaves, [](const Literal& number) { return Changing{Expression::number(number)}; }, apply)
        .change;
}

double Expression::evaluate(std::span<const double> inputs) const {
    return fold_words(
        words_, inputs, [](double number) { return number; },
        [](const Elementwise& row, double a, double b, double c) { return row.reference(a, b, c); });
}

std::int64_t Expression::evaluate_integers(std::span<const std::int64_t> inputs) const {
    return fold_words(
        words_, inputs, [](const Literal& number) { return number.whole().value_or(saturated<std::int64_t>(number)); },
        [](const Elementwise& row, std::int64_t a, std::int64_t b, std::int64_t c) {
            if (row.integer_reference == nullptr) fail<GraphError>("'{}' takes no integers", row.name);
            return row.integer_reference(a, b, c);
        });
}

Value Expression::applied_to(const std::vector<Value>& inputs) const {
    using Slot = std::optional<Value>;
    std::vector<Slot> leaves(inputs.size());
    std::ranges::transform(inputs, leaves.begin(), [](const Value& input) { return as_type(input, f32); });
    const auto node = [](const Elementwise& row, const Slot& a, const Slot& b, const Slot& c) {
        std::vector<Value> operands;
        for (const Slot& operand : {a, b, c})
            if (operand) operands.push_back(*operand);
        return Slot(apply(row.name, operands));
    };
    const auto number = [&](const Literal& value) { return Slot(full(inputs.at(0).builder(), f32, {}, value)); };
    return fold_words<Slot>(words_, leaves, number, node).value();
}

std::string Expression::code(std::span<const std::string> inputs) const {
    std::string body;
    int count = 0;
    const auto name = [&](const std::string& value) {
        body += fmt::format("const Real t{} = {}; ", count, value);
        return fmt::format("t{}", count++);
    };
    std::vector<std::string> names;
    std::ranges::transform(inputs, std::back_inserter(names), name);
    const auto result = fold_words<std::string>(
        words_, names, [&](const Literal& number) { return name(number_code(number)); },
        [&](const Elementwise& row, const std::string& a, const std::string& b, const std::string& c) {
            return name(fmt::format(fmt::runtime(row.code), a, b, c));
        });
    return fmt::format("{}return {};", body, result);
}

}  // namespace quern::detail
