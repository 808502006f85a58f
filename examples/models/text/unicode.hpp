#pragma once

#include <string>
#include <string_view>

namespace quern::llm {

/// The bytes of the first character of well-formed UTF-8. Empty for an empty text.
std::string_view first_character(std::string_view text);
/// The same for the last, which may also be a malformed sequence.
std::string_view last_character(std::string_view text);

/// Whether one character matches \s, or \w, in Hugging Face's tokenizers. An empty text matches neither.
bool is_white_space(std::string_view character);
bool belongs_to_a_word(std::string_view character);

/// Well-formed UTF-8 in Unicode's normalization form C, where "e" and a combining acute accent are the one letter "é".
std::string composed(std::string_view text);

/// Turns the bytes of tokens, which may end inside a character, into whole characters. Malformed ones become U+FFFD.
class Utf8Stream {
public:
    /// The characters that `bytes` complete.
    std::string push(std::string_view bytes);
    /// U+FFFD if the stream ended inside a character.
    std::string finish();

private:
    std::string pending_;
};

}  // namespace quern::llm
