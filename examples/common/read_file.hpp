#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace quern::programs {

/// All of a file or pipe. Throws a FileError that gives the system's reason.
std::string read_file(const std::filesystem::path& path);

/// `text` without white space at its ends.
std::string_view trim(std::string_view text);
/// The trimmed parts between commas. An empty list has one, which is empty.
std::vector<std::string_view> items_of(std::string_view list);

}  // namespace quern::programs
