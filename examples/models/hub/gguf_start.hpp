#pragma once

#include <filesystem>
#include <optional>
#include <quern/weight_file.hpp>
#include <string>

namespace quern::llm {

/// The settings of a GGUF file of which only the start has come, with `name` as their source. Empty unless they are all
/// there and sound.
std::optional<Metadata> settings_at_start_of(const std::filesystem::path& partial, const std::string& name);

}  // namespace quern::llm
