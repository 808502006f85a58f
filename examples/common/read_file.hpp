#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace quern::programs {

/// All of a file or pipe. Throws a FileError that gives the system's reason, or says that it is too long.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes = SIZE_MAX);

/// Throws a FileError such as "PATH: it has more than 32 levels of JSON nesting, which is Quern's limit".
void check_limit(const std::filesystem::path& path, std::size_t count, std::size_t limit, std::string_view things);

/// `text` without white space at its ends.
std::string_view trim(std::string_view text);
/// The trimmed parts between commas. An empty list has one, which is empty.
std::vector<std::string_view> items_of(std::string_view list);

}  // namespace quern::programs
