#pragma once

#include <string>
#include <vector>

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

struct Lexeme {
    /// `text` lies outside the tags. A `sign` is an operator, a bracket, or one of {{, }}, {% and %}.
    enum class Type : std::uint8_t { text, sign, name, string, number, end };

    Type type;
    int line;
    /// For a sign or a name.
    std::string spelling{};
    /// For the others.
    Value value{};
};

/// Drops comments and white space as jinja2 does with trim_blocks and lstrip_blocks. The last lexeme is an `end`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace quern::llm::jinja
