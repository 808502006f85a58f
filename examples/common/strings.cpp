#include "common/strings.hpp"

namespace quern::programs {

std::string_view trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\n\v\f\r";
    const std::size_t first = text.find_first_not_of(spaces);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (std::size_t at = 0; at <= text.size(); at += parts.back().size() + 1)
        parts.push_back(text.substr(at, text.find(separator, at) - at));
    return parts;
}

std::vector<std::string_view> items_of(std::string_view list) {
    std::vector<std::string_view> items = split(list, ',');
    for (std::string_view& item : items) item = trim(item);
    return items;
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower)
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    return lower;
}

std::string replaced(std::string_view text, std::string_view before, std::string_view after) {
    std::string result;
    for (std::size_t at = 0; (at = text.find(before)) != std::string_view::npos; text.remove_prefix(at + before.size()))
        result.append(text.substr(0, at)).append(after);
    return result.append(text);
}

}  // namespace quern::programs
