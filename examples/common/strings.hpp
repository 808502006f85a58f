#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quern::programs {

/// `text` without white space at its ends.
std::string_view trim(std::string_view text);
/// The parts between separators. An empty text has one, which is empty.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The trimmed parts between commas.
std::vector<std::string_view> items_of(std::string_view list);
/// Changes only ASCII letters.
std::string lower_case(std::string_view text);
std::string replaced(std::string_view text, std::string_view before, std::string_view after);

/// None unless all of `text` is a number that the type can hold.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
    Integer number{};
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    return error == std::errc{} && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace quern::programs
