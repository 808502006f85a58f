#include "models/text/jinja/values/formatting.hpp"

#include <array>
#include <charconv>

#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/printing.hpp"

namespace quern::llm::jinja {
namespace {

class PatternReader {
public:
    explicit PatternReader(TextView pattern) : whole_(pattern), rest_(pattern) {}

    bool at_end() const { return rest_.empty(); }
    Character take() {
        if (at_end()) reject();
        const Character first = rest_.front();
        rest_ = rest_.subspan(1);
        return first;
    }
    /// The next character, if it is one of `choices`.
    std::optional<char32_t> accept(std::u32string_view choices) {
        if (at_end() || choices.find(rest_.front().code()) == std::u32string_view::npos) return std::nullopt;
        return take().code();
    }
    Text take_until(std::u32string_view stops) {
        Text text;
        while (!at_end() && stops.find(rest_.front().code()) == std::u32string_view::npos) text.push_back(take());
        return text;
    }
    std::optional<std::int64_t> number() {
        std::optional<std::int64_t> number;
        while (const auto digit = accept(U"0123456789")) {
            number = number.value_or(0) * 10 + (*digit - '0');
            if (*number > 1'000'000) reject();
        }
        return number;
    }
    [[noreturn]] void reject() const { unsupported(fmt::format("the format '{:.80}'", utf8_of(whole_))); }

private:
    TextView whole_, rest_;
};

/// How one value is written.
struct Field {
    /// 's', 'd' or 'f'.
    char32_t type = 's';
    std::int64_t width = 0;
    std::optional<std::int64_t> precision{};
    /// Where the spaces go. Zeros go after a number's sign.
    Side padding = Side::left;
    bool pads_with_zeros = false;
};

/// Padding has the origin of the pattern that asked for it.
Text written(const Value& value, const Field& field, Origin pattern) {
    spend(4);
    Text text;
    if (field.type == 's') {
        text += string_of(value).text();
        if (field.precision && *field.precision < std::ssize(text))
            text.erase(text.begin() + *field.precision, text.end());
    } else if (field.type == 'd') {
        if (field.precision) unsupported("a precision in an integer's format");
        text = text_of(std::to_string(value.is_whole() ? value.integer() : truncated(value.real())), value.origin());
    } else {
        text = text_of(fixed_point(value.real(), field.precision.value_or(6)), value.origin());
    }
    if (!field.pads_with_zeros) return padded(text, field.padding, field.width, {U' ', pattern});
    const int sign = text.front() == U'-' ? 1 : 0;
    Text result(text.begin(), text.begin() + sign);
    result += padded(TextView(text).subspan(sign), Side::left, field.width - sign, {U'0', pattern});
    return result;
}

const Value& value_named(const Dict& values, const Text& name) {
    const Value* value = values.find(name);
    if (!value) fail("a format asks for '{:.80}', which is not given", utf8_of(name));
    return *value;
}

const Value& value_numbered(const List& values, std::size_t index) {
    if (index >= values.size()) fail("a format is given too few values");
    return values[index];
}

/// What follows the % and the name.
Text percent_field(PatternReader& reader, const Value& value, Origin pattern) {
    Field field;
    while (const auto flag = reader.accept(U"-0")) {
        if (flag == '-') field.padding = Side::right;
        if (flag == '0') field.pads_with_zeros = true;
    }
    field.width = reader.number().value_or(0);
    if (reader.accept(U".")) field.precision = reader.number().value_or(0);
    const std::optional<char32_t> type = reader.accept(U"srdif");
    if (!type) reader.reject();
    field.type = type == 'r' ? U's' : type == 'i' ? U'd' : *type;
    if (field.type == 's' || field.padding == Side::right) field.pads_with_zeros = false;
    return written(type == 'r' ? repr_of(value) : value, field, pattern);
}

/// What follows the { and the name.
Text brace_field(PatternReader& reader, Value value, Origin pattern) {
    if (reader.accept(U"!")) {
        const std::optional<char32_t> conversion = reader.accept(U"sr");
        if (!conversion) reader.reject();
        value = conversion == 'r' ? repr_of(value) : string_of(value);
    }
    reader.accept(U":");
    if (reader.accept(U"}")) return written(value, {}, pattern);

    const bool is_text = value.is(Kind::string);
    const std::optional<char32_t> alignment = reader.accept(U"<>");
    Field field{.padding = alignment.value_or(is_text ? '<' : '>') == '<' ? Side::right : Side::left};
    field.pads_with_zeros = reader.accept(U"0").has_value();
    field.width = reader.number().value_or(0);
    if (reader.accept(U".")) field.precision = reader.number().value_or(0);
    field.type = reader.accept(U"sdf").value_or(is_text ? 's' : 'd');
    const bool fits = field.type == 's' ? is_text : field.type == 'd' ? value.is_whole() : value.is_number();
    if (!fits || (field.pads_with_zeros && (is_text || alignment)) || !reader.accept(U"}")) reader.reject();
    return written(value, field, pattern);
}

}  // namespace

Value format_with_percent(const Value& pattern, const Value& values) {
    if (pattern.is_safe()) unsupported("formatting with a safe string");
    const List positional = values.is(Kind::tuple) ? list_of(values) : List{values};
    const Origin origin = origin_of(pattern.text());
    PatternReader reader(pattern.text());
    Text result;
    std::size_t used = 0;
    for (result += reader.take_until(U"%"); !reader.at_end(); result += reader.take_until(U"%")) {
        const Character percent = reader.take();
        if (reader.accept(U"%")) {
            result.push_back(percent);
        } else if (reader.accept(U"(")) {
            const Text name = reader.take_until(U"()");
            if (!reader.accept(U")")) reader.reject();
            result += percent_field(reader, value_named(values.dict(), name), origin);
        } else {
            result += percent_field(reader, value_numbered(positional, used++), origin);
        }
    }
    const bool may_go_unused = values.is(Kind::dict, Kind::list, Kind::range, Kind::undefined);
    if (used < positional.size() && !may_go_unused) fail("a format is given too many values");
    return result;
}

Value format_with_braces(TextView pattern, const List& positional, const Dict& named) {
    const Origin origin = origin_of(pattern);
    PatternReader reader(pattern);
    Text result;
    std::size_t used = 0;
    for (result += reader.take_until(U"{}"); !reader.at_end(); result += reader.take_until(U"{}")) {
        const Character brace = reader.take();
        if (reader.accept(brace == U'{' ? U"{" : U"}")) {
            result.push_back(brace);
        } else if (brace == U'}') {
            reader.reject();
        } else if (const std::optional<std::int64_t> index = reader.number()) {
            result += brace_field(reader, value_numbered(positional, *index), origin);
        } else {
            const Text name = reader.take_until(U"!:}.[");
            result += brace_field(reader, name.empty() ? value_numbered(positional, used++) : value_named(named, name),
                                  origin);
        }
    }
    return result;
}

std::string fixed_point(double number, std::int64_t decimals) {
    constexpr int most_decimals = 100;
    if (decimals < 0 || decimals > most_decimals) unsupported(fmt::format("rounding to {} decimals", decimals));
    std::array<char, 320 + most_decimals> digits{};
    char* const first = digits.data();
    return {
        first,
        std::to_chars(first, first + digits.size(), number, std::chars_format::fixed, static_cast<int>(decimals)).ptr};
}

}  // namespace quern::llm::jinja
