#pragma once

#include <string>
#include <string_view>

namespace quern::whisper {

/// "de" for "German", "DE" or "<|de|>". What it does not know comes back in lower case.
std::string language_code(std::string_view language);

}  // namespace quern::whisper
