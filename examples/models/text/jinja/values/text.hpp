// Strings as Python has them, a code point to an item. Each character also knows who wrote it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "models/text/jinja/values/budget.hpp"

namespace quern::llm::jinja {

enum class Origin : std::uint8_t { markup, message };

/// Copies keep the origin, and comparisons ignore it.
class Character {
public:
    constexpr Character(char32_t code, Origin origin = Origin::markup)
        : bits_(code << 1 | static_cast<std::uint32_t>(origin)) {}

    constexpr char32_t code() const { return bits_ >> 1; }
    constexpr Origin origin() const { return static_cast<Origin>(bits_ & 1); }

    constexpr bool operator==(const Character& other) const { return code() == other.code(); }
    constexpr auto operator<=>(const Character& other) const { return code() <=> other.code(); }

private:
    std::uint32_t bits_;
};

using Text = Vector<Character>;
using TextView = std::span<const Character>;

/// `bytes` must be well-formed UTF-8.
Text text_of(std::string_view bytes, Origin origin = Origin::markup);
inline Text copy_of(TextView text) { return {text.begin(), text.end()}; }
std::string utf8_of(TextView text);
/// A message, if any character is from one.
Origin origin_of(TextView text);

Text& operator+=(Text& text, TextView tail);
Text& operator+=(Text& text, std::string_view markup);

bool starts_with(TextView text, TextView start);
bool ends_with(TextView text, TextView end);
std::optional<std::size_t> find_first(TextView text, TextView part, std::size_t from = 0);
std::optional<std::size_t> find_last(TextView text, TextView part);

enum class Side : std::uint8_t { left, right, both };

/// Without the given characters at its ends, or else without white space.
TextView stripped(TextView text, Side side, std::optional<TextView> characters = {});
/// With `fill` added on that side up to the width.
Text padded(TextView text, Side side, std::int64_t width, Character fill = U' ');

/// As Python's functions. A negative `most` means all.
Vector<TextView> split(TextView text, std::optional<TextView> separator, std::int64_t most = -1,
                       Side from = Side::left);
Vector<TextView> split_lines(TextView text, bool keeps_ends = false);
Text replaced(TextView text, TextView before, TextView after, std::int64_t most = -1);

}  // namespace quern::llm::jinja
