// Whole files, as bytes or as text, however an editor has saved it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace quern::programs {

/// All of a file or pipe, or of standard input for "-". Throws a FileError that gives the system's reason, or says that
/// it is too long.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes = SIZE_MAX);

/// A file in UTF-8, or in UTF-16 with a byte order mark, as UTF-8 without a mark and with "\n" at the ends of lines.
/// Anything else is a FileError, as is a file of more than `most_bytes`, or of half that in UTF-16, which is held
/// twice.
std::string read_text(const std::filesystem::path& path, std::size_t most_bytes = SIZE_MAX);

/// Throws a FileError such as "PATH: it has more than 32 levels of JSON nesting, which is Quern's limit".
void check_limit(const std::filesystem::path& path, std::size_t count, std::size_t limit, std::string_view things);

}  // namespace quern::programs
