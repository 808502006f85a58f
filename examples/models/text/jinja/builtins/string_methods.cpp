#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/formatting.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {
namespace method {

Value substrings(const Value& self, const Vector<TextView>& parts, Kind kind = Kind::list) {
    List items;
    for (const TextView part : parts) items.push_back(self.substring(part));
    return {std::move(items), kind};
}

/// The part between the arguments `start` and `end`, unless they cross.
std::optional<TextView> window(const Value& self, Arguments& arguments) {
    const std::int64_t size = std::ssize(self);
    const auto position = [&](std::string_view name, std::int64_t otherwise) {
        const Value index = arguments.take(name, {});
        if (index.is(Kind::none)) return otherwise;
        return index.integer() < 0 ? std::max<std::int64_t>(index.integer() + size, 0) : index.integer();
    };
    const std::int64_t start = position("start", 0), end = std::min(position("end", size), size);
    return start <= end ? std::optional(self.characters().view().subspan(start, end - start)) : std::nullopt;
}

template <Side side>
Value strip(const Value& self, Arguments& arguments) {
    return self.substring(stripped(self.characters().view(), side, arguments.take_text_or_none("chars")));
}

template <Side from>
Value split(const Value& self, Arguments& arguments) {
    const std::optional<TextView> separator = arguments.take_text_or_none("sep");
    return substrings(self, jinja::split(self.text(), separator, arguments.take("maxsplit", -1).integer(), from));
}

Value splitlines(const Value& self, Arguments& arguments) {
    return substrings(self, split_lines(self.text(), arguments.take("keepends", false).integer() != 0));
}

template <Side from>
Value partition(const Value& self, Arguments& arguments) {
    const TextView text = self.text(), separator = arguments.take("sep").text(), nothing = text.first(0);
    const Vector<TextView> halves = jinja::split(text, separator, 1, from);
    // The separator is cut from the string too, since an equal one may have another origin.
    if (halves.size() == 2)
        return substrings(self, {halves[0], text.subspan(halves[0].size(), separator.size()), halves[1]}, Kind::tuple);
    return substrings(self, {from == Side::left ? text : nothing, nothing, from == Side::left ? nothing : text},
                      Kind::tuple);
}

template <bool (*matches)(TextView, TextView)>
Value has_affix(const Value& self, Arguments& arguments) {
    const Value affixes = arguments.take("affix");
    const std::optional<TextView> text = window(self, arguments);
    return std::ranges::any_of(affixes.is(Kind::tuple) ? list_of(affixes) : List{affixes}, [&](const Value& affix) {
        return matches(text.value_or(TextView()), affix.text()) && text;
    });
}

Value removeprefix(const Value& self, Arguments& arguments) {
    const TextView text = self.characters().view(), prefix = arguments.take("prefix").text();
    return starts_with(text, prefix) ? self.substring(text.subspan(prefix.size())) : self;
}

Value removesuffix(const Value& self, Arguments& arguments) {
    const TextView text = self.characters().view(), suffix = arguments.take("suffix").text();
    return ends_with(text, suffix) ? self.substring(text.first(text.size() - suffix.size())) : self;
}

template <Side from>
Value find(const Value& self, Arguments& arguments) {
    const TextView whole = self.text(), part = arguments.take("sub").text();
    const std::optional<TextView> text = window(self, arguments);
    if (!text) return -1;
    const std::optional<std::size_t> at = from == Side::left ? find_first(*text, part) : find_last(*text, part);
    return at ? text->subspan(*at).data() - whole.data() : -1;
}

template <Side from>
Value index(const Value& self, Arguments& arguments) {
    Value at = find<from>(self, arguments);
    if (at.integer() < 0) fail("'index' does not find its string");
    return at;
}

Value count(const Value& self, Arguments& arguments) {
    const TextView part = arguments.take("sub").text();
    const std::optional<TextView> text = window(self, arguments);
    if (!text) return 0;
    spend(text->size() / 4);
    return part.empty() ? std::ssize(*text) + 1 : std::ssize(jinja::split(*text, part)) - 1;
}

Value replace(const Value& self, Arguments& arguments) {
    const TextView before = arguments.take("old").text(), after = arguments.take("new").text();
    return replaced(self.text(), before, after, arguments.take("count", -1).integer());
}

Value join(const Value& self, Arguments& arguments) {
    const List items = list_of(arguments.take("iterable"));
    Text text;
    for (const Value& item : items) {
        if (&item != items.data()) text += self.text();
        text += item.text();
    }
    return text;
}

Value format(const Value& self, Arguments& arguments) {
    return format_with_braces(self.text(), arguments.take_positional(), arguments.take_all_named());
}

template <Side side>
Value pad(const Value& self, Arguments& arguments) {
    const std::int64_t width = arguments.take("width").integer();
    const Value fill = arguments.take("fillchar", text_of(" "));
    if (fill.text().size() != 1) fail("a string is padded with one character, not {}", fill.size());
    return padded(self.text(), side, width, fill.text().front());
}

template <Case wanted>
Value change_case(const Value& self, Arguments& /*arguments*/) {
    return in_case(self.text(), wanted);
}

template <bool (*is_of_class)(char32_t)>
Value is_all(const Value& self, Arguments& /*arguments*/) {
    return self.size() > 0 && std::ranges::all_of(self.text(), is_of_class, &Character::code);
}

bool is_numeral(char32_t code) { return is_alphanumeric(code) && !is_letter(code); }

Value isdigit(const Value& self, Arguments& arguments) {
    if (is_all<is_decimal>(self, arguments).truth()) return true;
    // To Python some of these are digits, as ² is, and others are not, as ½ is not.
    if (is_all<is_numeral>(self, arguments).truth()) unsupported("'isdigit' of numerals that are not decimal");
    return false;
}

}  // namespace method
}  // namespace

const Builtins& string_methods() {
    static const Builtins table{
        {"capitalize", method::change_case<Case::capitalized>},
        {"casefold", nullptr},
        {"center", method::pad<Side::both>},
        {"count", method::count},
        {"encode", nullptr},
        {"endswith", method::has_affix<ends_with>},
        {"expandtabs", nullptr},
        {"find", method::find<Side::left>},
        {"format", method::format},
        {"format_map", nullptr},
        {"index", method::index<Side::left>},
        {"isalnum", method::is_all<is_alphanumeric>},
        {"isalpha", method::is_all<is_letter>},
        {"isascii", nullptr},
        {"isdecimal", method::is_all<is_decimal>},
        {"isdigit", method::isdigit},
        {"isidentifier", nullptr},
        {"islower", [](const Value& self, Arguments&) -> Value { return is_lower(self.text()); }},
        {"isnumeric", nullptr},
        {"isprintable", nullptr},
        {"isspace", method::is_all<is_space>},
        {"istitle", nullptr},
        {"isupper", [](const Value& self, Arguments&) -> Value { return is_upper(self.text()); }},
        {"join", method::join},
        {"ljust", method::pad<Side::right>},
        {"lower", method::change_case<Case::lower>},
        {"lstrip", method::strip<Side::left>},
        {"maketrans", nullptr},
        {"partition", method::partition<Side::left>},
        {"removeprefix", method::removeprefix},
        {"removesuffix", method::removesuffix},
        {"replace", method::replace},
        {"rfind", method::find<Side::right>},
        {"rindex", method::index<Side::right>},
        {"rjust", method::pad<Side::left>},
        {"rpartition", method::partition<Side::right>},
        {"rsplit", method::split<Side::right>},
        {"rstrip", method::strip<Side::right>},
        {"split", method::split<Side::left>},
        {"splitlines", method::splitlines},
        {"startswith", method::has_affix<starts_with>},
        {"strip", method::strip<Side::both>},
        {"swapcase", nullptr},
        {"title", method::change_case<Case::title>},
        {"translate", nullptr},
        {"upper", method::change_case<Case::upper>},
        {"zfill", nullptr}};
    return table;
}

}  // namespace quern::llm::jinja
