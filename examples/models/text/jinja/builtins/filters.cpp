// The filters of one string or number, and transformers' tojson.
#include <cmath>

#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/formatting.hpp"
#include "models/text/jinja/values/printing.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {
namespace filter {

Value or_default(const Value& subject, Arguments& arguments) {
    const Value otherwise = arguments.take("default_value", Text());
    const bool replaces_false = arguments.take("boolean", false).truth();
    return subject.is(Kind::undefined) || (replaces_false && !subject.truth()) ? otherwise : subject;
}

Value trim(const Value& subject, Arguments& arguments) {
    const Value string = string_of(subject);
    return string.substring(stripped(string.characters().view(), Side::both, arguments.take_text_or_none("chars")));
}

template <Case wanted>
Value change_case(const Value& subject, Arguments& /*arguments*/) {
    return Value(in_case(string_of(subject).text(), wanted)).with_safety(subject.is_safe());
}

/// Its words are not those of the method.
Value title(const Value& subject, Arguments& /*arguments*/) {
    const auto parts_words = [](char32_t code) {
        return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
    };
    const Value string = string_of(subject);
    Text result;
    for (TextView rest = string.text(); !rest.empty();) {
        const auto length =
            std::max<std::size_t>(std::ranges::find_if(rest, parts_words, &Character::code) - rest.begin(), 1);
        result += in_case(rest.first(1), Case::upper);
        result += in_case(rest.subspan(1, length - 1), Case::lower);
        rest = rest.subspan(length);
    }
    return result;
}

Value replace(const Value& subject, Arguments& arguments) {
    const Value before = string_of(arguments.take("old")), after = string_of(arguments.take("new"));
    const Value most = arguments.take("count", {});
    return replaced(string_of(subject).text(), before.text(), after.text(), most.is(Kind::none) ? -1 : most.integer());
}

Value center(const Value& subject, Arguments& arguments) {
    const std::int64_t width = arguments.take("width", 80).integer();
    return Value(padded(string_of(subject).text(), Side::both, width)).with_safety(subject.is_safe());
}

/// A string as it is, or a number of spaces.
Text indentation(const Value& width) {
    if (width.is_safe()) unsupported("indenting with a safe string");
    return width.is(Kind::string) ? copy_of(width.text()) : padded({}, Side::left, width.integer());
}

Value indent(const Value& subject, Arguments& arguments) {
    const Text margin = indentation(arguments.take("width", 4));
    const bool indents_first = arguments.take("first", false).truth(),
               indents_blank = arguments.take("blank", false).truth();
    Text text = copy_of(subject.text()), result;
    text += "\n";
    for (const TextView line : split_lines(text)) {
        const bool is_first = line.data() == text.data();
        if (!is_first) result.emplace_back(U'\n', line.data()[-1].origin());
        if (is_first ? indents_first : indents_blank || !line.empty()) result += margin;
        result += line;
    }
    return Value(std::move(result)).with_safety(subject.is_safe());
}

Value truncate(const Value& subject, Arguments& arguments) {
    const std::int64_t length = arguments.take("length", 255).integer();
    const bool cuts_words = arguments.take("killwords", false).truth();
    const Value end = arguments.take("end", text_of("...")), given_leeway = arguments.take("leeway", {});
    const std::int64_t leeway = given_leeway.is(Kind::none) ? 5 : given_leeway.integer();
    if (length < std::ssize(end) || leeway < 0) fail("'truncate' is given too small a length or leeway");
    if (std::ssize(subject) - length <= leeway) return subject;
    TextView kept = subject.text().first(length - end.size());
    if (!cuts_words) kept = kept.first(find_last(kept, text_of(" ")).value_or(kept.size()));
    return calculate(subject.substring(kept), Operator::add, end);
}

Value wordcount(const Value& subject, Arguments& /*arguments*/) {
    const Value string = string_of(subject);
    std::int64_t words = 0;
    bool was_in_word = false;
    for (const Character character : string.text()) {
        const bool is_in_word = is_alphanumeric(character.code()) || character == U'_';
        if (is_in_word && !was_in_word) ++words;
        was_in_word = is_in_word;
    }
    return words;
}

Value format(const Value& subject, Arguments& arguments) {
    const Value values =
        arguments.has_positional() ? Value(arguments.take_positional(), Kind::tuple) : arguments.take_all_named();
    return format_with_percent(string_of(subject), values.truth() ? values : Value(List(), Kind::tuple));
}

Value tojson(const Value& subject, Arguments& arguments) {
    JsonStyle style{.ascii_only = arguments.take("ensure_ascii", false).truth()};
    if (const Value width = arguments.take("indent", {}); !width.is(Kind::none)) {
        style.indent = indentation(width);
        style.after_item = text_of(",");
    }
    if (const Value given = arguments.take("separators", {}); !given.is(Kind::none)) {
        const List separators = list_of(given);
        if (separators.size() != 2) fail("'tojson' takes two separators, not {}", separators.size());
        style.after_item = copy_of(separators[0].text());
        style.after_key = copy_of(separators[1].text());
    }
    style.sorts_keys = arguments.take("sort_keys", false).truth();
    return json_of(subject, style);
}

/// A number as it is, or the one that a string spells.
std::optional<Value> number_in(const Value& subject, Kind wanted) {
    subject.require_defined();
    if (subject.is(Kind::string)) return read_number(subject.text(), wanted);
    return subject.is_number() ? std::optional(subject) : std::nullopt;
}

Value to_int(const Value& subject, Arguments& arguments) {
    Value otherwise = arguments.take("default", 0);
    if (arguments.take("base", 10).integer() != 10) unsupported("'int' with a base other than 10");
    const std::optional<Value> number = number_in(subject, Kind::integer);
    if (!number) return otherwise;
    return Value(number->is_whole() ? number->integer() : truncated(number->real())).with_origin(number->origin());
}

Value to_float(const Value& subject, Arguments& arguments) {
    const Value otherwise = arguments.take("default", 0.0);
    const std::optional<Value> number = number_in(subject, Kind::floating);
    return number ? Value(number->real()).with_origin(number->origin()) : otherwise;
}

Value abs(const Value& subject, Arguments& /*arguments*/) {
    return std::signbit(subject.real()) ? negated(subject) : calculate(subject, Operator::multiply, 1);
}

Value round(const Value& subject, Arguments& arguments) {
    const std::int64_t decimals = arguments.take("precision", 0).integer();
    const std::string method = utf8_of(arguments.take("method", text_of("common")).text());
    if (method == "common") {
        const Text digits = text_of(fixed_point(subject.real(), decimals), subject.origin());
        return subject.is_whole() ? calculate(subject, Operator::multiply, 1) : *read_number(digits, Kind::floating);
    }
    if (method != "ceil" && method != "floor") fail("'round' has no method '{:.80}'", method);
    const Value scale = calculate(10, Operator::power, decimals);
    const double scaled = calculate(subject, Operator::multiply, scale).real();
    const std::int64_t whole = truncated(method == "ceil" ? std::ceil(scaled) : std::floor(scaled));
    return calculate(whole, Operator::divide, scale).with_origin(subject.origin());
}

Value escape(const Value& subject, Arguments& /*arguments*/) { return html_escaped(subject); }

}  // namespace filter

const Builtins& all_filters() {
    static const Builtins table = [] {
        Builtins filters{
            {"abs", filter::abs},
            {"attr", nullptr},
            {"capitalize", filter::change_case<Case::capitalized>},
            {"center", filter::center},
            {"d", filter::or_default},
            {"default", filter::or_default},
            {"e", filter::escape},
            {"escape", filter::escape},
            {"filesizeformat", nullptr},
            {"float", filter::to_float},
            {"forceescape", nullptr},
            {"format", filter::format},
            {"indent", filter::indent},
            {"int", filter::to_int},
            {"lower", filter::change_case<Case::lower>},
            {"pprint", nullptr},
            {"replace", filter::replace},
            {"round", filter::round},
            {"safe", [](const Value& subject, Arguments&) { return string_of(subject).with_safety(true); }},
            {"string", [](const Value& subject, Arguments&) { return string_of(subject); }},
            {"striptags", nullptr},
            {"title", filter::title},
            {"tojson", filter::tojson},
            {"trim", filter::trim},
            {"truncate", filter::truncate},
            {"upper", filter::change_case<Case::upper>},
            {"urlencode", nullptr},
            {"urlize", nullptr},
            {"wordcount", filter::wordcount},
            {"wordwrap", nullptr},
            {"xmlattr", nullptr}};
        filters.merge(sequence_filters());
        return filters;
    }();
    return table;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, Arguments arguments) {
    return call_builtin(all_filters(), "filter", name, subject, std::move(arguments));
}

bool is_filter(std::string_view name) { return all_filters().contains(name); }

}  // namespace quern::llm::jinja
