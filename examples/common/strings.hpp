#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quern::programs {

/// `text` without white space at its ends.
std::string_view trim(std::string_view text);
/// The trimmed parts between commas. An empty list has one, which is empty.
std::vector<std::string_view> items_of(std::string_view list);
/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

}  // namespace quern::programs
