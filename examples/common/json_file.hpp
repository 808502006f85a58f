#pragma once

#include <filesystem>
#include <string>

namespace quern::programs {

/// The most that one JSON list or object may hold, and so the most tokens of a vocabulary.
constexpr std::size_t most_json_entries = 1 << 20;

/// Throws a FileError about `path` if `text` passes one of the limits on JSON's structure.
void check_json_limits(std::string_view text, const std::filesystem::path& path);

/// A file that is to be parsed as JSON, read as by `read_text`. It is a FileError if it is what a failed download
/// leaves, or passes one of the limits in docs/limits.md.
std::string read_json_text(const std::filesystem::path& path);

}  // namespace quern::programs
