#pragma once

#include <filesystem>
#include <string>

namespace quern::llm {

/// In lower-case hexadecimal. Throws a FileError.
std::string sha256_of_file(const std::filesystem::path& path);

}  // namespace quern::llm
