#include "models/text/jinja/values/arithmetic.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/formatting.hpp"
#include "models/text/jinja/values/printing.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

std::int64_t checked(std::int64_t left, Operator operation, std::int64_t right) {
    std::int64_t result = 0;
    const bool overflows = operation == Operator::add        ? __builtin_add_overflow(left, right, &result)
                           : operation == Operator::subtract ? __builtin_sub_overflow(left, right, &result)
                                                             : __builtin_mul_overflow(left, right, &result);
    if (overflows) integer_overflow();
    return result;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
    if (exponent == 0) return 1;
    const std::int64_t root = integer_power(base, exponent / 2);
    return checked(checked(root, Operator::multiply, root), Operator::multiply, exponent % 2 == 1 ? base : 1);
}

double calculate_floats(double left, Operator operation, double right) {
    if (operation == Operator::add) return left + right;
    if (operation == Operator::subtract) return left - right;
    if (operation == Operator::multiply) return left * right;
    if (operation == Operator::divide) return left / right;
    if (operation == Operator::power) {
        const double power = std::pow(left, right);
        if (!std::isfinite(power)) fail("{} ** {} is not a finite real number", left, right);
        return power;
    }
    // The remainder has the divisor's sign.
    const double rest = std::fmod(left, right);
    const bool wraps = rest != 0 && (rest < 0) != (right < 0);
    if (operation == Operator::remainder) return wraps ? rest + right : std::copysign(rest, right);
    const double quotient = (left - rest) / right - (wraps ? 1 : 0), whole = std::floor(quotient);
    return std::copysign(quotient - whole > 0.5 ? whole + 1 : whole, left / right);
}

Value calculate_integers(std::int64_t left, Operator operation, std::int64_t right) {
    if (operation == Operator::divide || (operation == Operator::power && right < 0)) {
        constexpr std::int64_t exact = std::int64_t{1} << 53;
        if (std::max(left, right) > exact || std::min(left, right) < -exact)
            unsupported("dividing integers of more than 53 bits");
        return calculate_floats(static_cast<double>(left), operation, static_cast<double>(right));
    }
    if (operation == Operator::power) return integer_power(left, right);
    if (operation != Operator::floor_divide && operation != Operator::remainder) return checked(left, operation, right);
    if (right == -1) return operation == Operator::remainder ? 0 : checked(0, Operator::subtract, left);
    const bool wraps = left % right != 0 && (left < 0) != (right < 0);
    return operation == Operator::remainder ? left % right + (wraps ? right : 0) : left / right - (wraps ? 1 : 0);
}

Value calculate_numbers(const Value& left, Operator operation, const Value& right) {
    const bool divides =
        operation == Operator::divide || operation == Operator::floor_divide || operation == Operator::remainder;
    if (divides && !right.truth()) fail("it divides by zero");
    // jinja2 takes the sign first or last, depending on which of the two numbers it can work out while compiling.
    if (operation == Operator::power && std::signbit(left.real())) unsupported("a power of a negative number");
    if (left.is_whole() && right.is_whole()) return calculate_integers(left.integer(), operation, right.integer());
    return calculate_floats(left.real(), operation, right.real());
}

bool can_be_joined(const Value& value) { return value.is(Kind::string, Kind::list, Kind::tuple); }

Value joined(const Value& left, const Value& right) {
    if (!left.is(Kind::string)) return {left.items().followed_by(right.items()), left.kind()};
    if (!left.is_safe() && !right.is_safe()) return left.characters().followed_by(right.characters());
    return Value(html_escaped(left).characters().followed_by(html_escaped(right).characters())).with_safety(true);
}

template <class Item>
Vector<Item> copies_of(std::span<const Item> items, std::int64_t count) {
    Vector<Item> copies;
    for (; count > 0 && !items.empty(); --count) {
        spend();
        copies.insert(copies.end(), items.begin(), items.end());
    }
    return copies;
}

Value repeated(const Value& sequence, std::int64_t count) {
    if (!sequence.is(Kind::string)) return {copies_of(sequence.items().view(), count), sequence.kind()};
    return Value(copies_of(sequence.text(), count)).with_safety(sequence.is_safe());
}

/// The text as from_chars takes it: without a plus sign, or underscores between digits.
std::string plain_numeral(TextView text) {
    if (text.size() > 1 && text[0] == U'+' && text[1] != U'-') text = text.subspan(1);
    const auto is_digit_at = [&](std::size_t at) { return at < text.size() && is_decimal(text[at].code()); };
    std::string numeral;
    bool has_foreign_digits = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char32_t code = text[at].code();
        if (code > 0x7F && !is_digit_at(at)) return {};
        has_foreign_digits |= code > 0x7F;
        if (code != '_' || at == 0 || !is_digit_at(at - 1) || !is_digit_at(at + 1)) numeral += static_cast<char>(code);
    }
    if (has_foreign_digits) unsupported("reading a number whose digits are not ASCII");
    return numeral;
}

}  // namespace

Value calculate(const Value& left, Operator operation, const Value& right) {
    if (left.is_number() && right.is_number())
        return calculate_numbers(left, operation, right).with_origin(left.origin()).with_origin(right.origin());
    if (operation == Operator::add && left.kind() == right.kind() && can_be_joined(left)) return joined(left, right);
    if (operation == Operator::multiply && can_be_joined(left) && right.is_whole())
        return repeated(left, right.integer());
    if (operation == Operator::multiply && can_be_joined(right) && left.is_whole())
        return repeated(right, left.integer());
    if (operation == Operator::remainder && left.is(Kind::string)) return format_with_percent(left, right);
    left.require_defined();
    right.require_defined();
    constexpr std::array signs{"+", "-", "*", "/", "//", "%", "**"};
    fail("'{}' cannot take {} and {}", signs[static_cast<std::size_t>(operation)], left.type_name(), right.type_name());
}

Value negated(const Value& number) {
    const Value negative = number.is_whole() ? Value(checked(0, Operator::subtract, number.integer())) : -number.real();
    return negative.with_origin(number.origin());
}

std::int64_t truncated(double number) {
    if (!(std::abs(number) < 0x1p63)) integer_overflow();
    return static_cast<std::int64_t>(number);
}

void integer_overflow() { unsupported("an integer of more than 64 bits"); }

std::optional<Value> read_number(TextView text, Kind wanted) {
    spend(text.size());
    const std::string numeral = plain_numeral(stripped(text, Side::both));
    if (numeral.empty() || numeral.ends_with(')')) return std::nullopt;
    const char *first = numeral.data(), *last = first + numeral.size();

    std::int64_t whole = 0;
    if (const auto [end, error] = std::from_chars(first, last, whole); wanted == Kind::integer && end == last) {
        if (error != std::errc()) integer_overflow();
        return Value(whole).with_origin(origin_of(text));
    }
    double real = 0;
    const auto [end, error] = std::from_chars(first, last, real);
    if (end != last || (wanted == Kind::integer && !std::isfinite(real))) return std::nullopt;
    if (error != std::errc()) unsupported("a number beyond the range of floats");
    return Value(real).with_origin(origin_of(text));
}

}  // namespace quern::llm::jinja
