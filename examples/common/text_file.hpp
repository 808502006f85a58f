// Text files, however an editor has saved them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace quern::programs {

/// A file in UTF-8, or in UTF-16 with a byte order mark, as UTF-8 without a mark and with "\n" at the ends of lines.
/// Anything else is a FileError, as is a file of more than `most_bytes`, or of half that in UTF-16, which is held
/// twice.
std::string read_text(const std::filesystem::path& path, std::size_t most_bytes = SIZE_MAX);

}  // namespace quern::programs
