// Python's classes of characters, and its changes of case.
#pragma once

#include "models/text/jinja/values/text.hpp"

namespace quern::llm::jinja {

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

/// Whether there are cased characters, and all are of that case.
bool is_lower(TextView text);
bool is_upper(TextView text);

/// `title` gives a capital to each run of cased characters, and `capitalized` to the first character alone.
enum class Case : std::uint8_t { lower, upper, title, capitalized };

/// A character may become several, as ß becomes SS. They keep its origin.
Text in_case(TextView text, Case wanted);

}  // namespace quern::llm::jinja
