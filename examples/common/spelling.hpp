#pragma once

#include <span>

#include "common/command_line.hpp"

namespace quern::programs {

/// Throws a UsageError at the first mistake in the words after a command's name, and says what was probably meant.
/// CLI11 alone reads -hf as -h -f and -prompt as -p rompt, and lets a call for help hide every mistake.
void check_spelling(const CLI::App& command, std::span<const std::string> words);

}  // namespace quern::programs
