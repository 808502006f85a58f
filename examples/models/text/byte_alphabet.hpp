// Byte-level vocabularies spell each of the 256 bytes with a visible character: a space is "Ġ", a newline "Ċ".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quern::llm {

/// The bytes that `spelling` stands for, or none if it has a character from outside the alphabet.
std::optional<std::string> bytes_of_spelling(std::string_view spelling);

}  // namespace quern::llm
