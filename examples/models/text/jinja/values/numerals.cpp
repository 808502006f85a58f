#include "models/text/jinja/values/numerals.hpp"

#include <charconv>
#include <cmath>

#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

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
