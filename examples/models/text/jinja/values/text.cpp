#include "models/text/jinja/values/text.hpp"

#include <utf8.h>

#include <algorithm>

#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

/// Where a separator begins and ends.
struct Gap {
    std::size_t start, end;
};

std::optional<Gap> next_separator(TextView text, TextView separator, Side from) {
    const auto at = from == Side::left ? find_first(text, separator) : find_last(text, separator);
    return at ? std::optional(Gap{*at, *at + separator.size()}) : std::nullopt;
}

std::optional<Gap> next_space(TextView text, Side from) {
    for (std::size_t passed = 0; passed < text.size(); ++passed) {
        const std::size_t at = from == Side::left ? passed : text.size() - 1 - passed;
        if (is_space(text[at].code())) return Gap{at, at + 1};
    }
    return std::nullopt;
}

Text& append(Text& text, std::string_view bytes, Origin origin) {
    for (const char* at = bytes.data(); at != bytes.data() + bytes.size();)
        text.emplace_back(utf8::unchecked::next(at), origin);
    return text;
}

}  // namespace

Text text_of(std::string_view bytes, Origin origin) {
    Text text;
    text.reserve(bytes.size());
    append(text, bytes, origin);
    return text;
}

std::string utf8_of(TextView text) {
    std::string bytes;
    for (const Character character : text) utf8::append(character.code(), bytes);
    return bytes;
}

Origin origin_of(TextView text) {
    return std::ranges::count(text, Origin::message, &Character::origin) > 0 ? Origin::message : Origin::markup;
}

Text& operator+=(Text& text, TextView tail) {
    text.insert(text.end(), tail.begin(), tail.end());
    return text;
}

Text& operator+=(Text& text, std::string_view markup) { return append(text, markup, Origin::markup); }

bool starts_with(TextView text, TextView start) {
    if (start.size() > text.size()) return false;
    const std::size_t alike = std::mismatch(start.begin(), start.end(), text.begin()).first - start.begin();
    // A search makes this comparison at every place.
    spend(alike / 4);
    return alike == start.size();
}

bool ends_with(TextView text, TextView end) {
    return end.size() <= text.size() && starts_with(text.last(end.size()), end);
}

std::optional<std::size_t> find_first(TextView text, TextView part, std::size_t from) {
    for (std::size_t at = from; at + part.size() <= text.size(); ++at)
        if (part.empty() || (text[at] == part[0] && starts_with(text.subspan(at), part))) return at;
    return std::nullopt;
}

std::optional<std::size_t> find_last(TextView text, TextView part) {
    for (; text.size() >= part.size(); text = text.first(text.size() - 1))
        if (ends_with(text, part)) return text.size() - part.size();
    return std::nullopt;
}

TextView stripped(TextView text, Side side, std::optional<TextView> characters) {
    const auto goes = [&](Character character) {
        spend(1 + (characters ? characters->size() / 16 : 0));
        return characters ? std::ranges::count(*characters, character) > 0 : is_space(character.code());
    };
    while (side != Side::right && !text.empty() && goes(text.front())) text = text.subspan(1);
    while (side != Side::left && !text.empty() && goes(text.back())) text = text.first(text.size() - 1);
    return text;
}

Text padded(TextView text, Side side, std::int64_t width, Character fill) {
    const std::size_t margin = std::max(width, std::ssize(text)) - std::ssize(text);
    spend(margin);
    // Python puts an odd margin's spare character on the left if the width is odd too.
    const std::size_t left = side == Side::both ? margin / 2 + (margin & width & 1) : side == Side::left ? margin : 0;
    Text result(left, fill);
    result += text;
    result.resize(text.size() + margin, fill);
    return result;
}

Vector<TextView> split(TextView text, std::optional<TextView> separator, std::int64_t most, Side from) {
    if (separator && separator->empty()) fail("a string cannot be split at an empty separator");
    Vector<TextView> pieces;
    for (;;) {
        spend();
        if (!separator) text = stripped(text, from);
        if (std::ssize(pieces) == most) break;
        const std::optional<Gap> gap = separator ? next_separator(text, *separator, from) : next_space(text, from);
        if (!gap) break;
        const TextView before = text.first(gap->start), after = text.subspan(gap->end);
        pieces.push_back(from == Side::left ? before : after);
        text = from == Side::left ? after : before;
    }
    if (separator || !text.empty()) pieces.push_back(text);
    if (from == Side::right) std::ranges::reverse(pieces);
    return pieces;
}

Vector<TextView> split_lines(TextView text, bool keeps_ends) {
    Vector<TextView> lines;
    while (!text.empty()) {
        spend();
        const std::size_t length = std::ranges::find_if(text, is_line_break, &Character::code) - text.begin();
        std::size_t end = std::min(length + 1, text.size());
        if (end < text.size() && text[length] == U'\r' && text[end] == U'\n') ++end;
        lines.push_back(text.first(keeps_ends ? end : length));
        text = text.subspan(end);
    }
    return lines;
}

Text replaced(TextView text, TextView before, TextView after, std::int64_t most) {
    Text result;
    std::size_t done = 0, from = 0;
    for (std::int64_t count = 0; count != most; ++count) {
        const std::optional<std::size_t> at = find_first(text, before, from);
        if (!at) break;
        spend();
        result += text.subspan(done, *at - done);
        result += after;
        done = *at + before.size();
        from = before.empty() ? done + 1 : done;
    }
    result += text.subspan(done);
    return result;
}

}  // namespace quern::llm::jinja
