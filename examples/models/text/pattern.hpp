#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace quern::llm {

/// Cuts each piece of valid UTF-8 into the matches of a regular expression, and what lies between them.
using Splitter = std::function<std::vector<std::string_view>(std::span<const std::string_view> pieces)>;

/// Throws a FileError if the expression is malformed, or means something else to PCRE2 than to Oniguruma, the engine of
/// Hugging Face's tokenizers.
Splitter compile_pattern(const std::string& expression);

}  // namespace quern::llm
