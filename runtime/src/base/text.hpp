#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace quern::detail {

/// Changes only ASCII letters, whatever the locale.
std::string lower_case(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split_words(std::string_view text);
/// As "1.5 MiB".
std::string describe_bytes(std::int64_t bytes);
/// FNV-1a. It names cache and tuning files, so it cannot change. It is no defence against forgery.
std::uint64_t hash_of(std::string_view bytes);

}  // namespace quern::detail
