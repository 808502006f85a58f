// Values as text. An escape has the origin of the character that it stands for.
#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

/// Python's str and repr. A string stays safe if it was.
Value string_of(const Value& value);
Text repr_of(const Value& value);

/// A safe string.
Value html_escaped(const Value& value);

struct JsonStyle {
    bool ascii_only = false, sorts_keys = false;
    /// Without one, all is on one line.
    std::optional<Text> indent{};
    Text after_item = text_of(", "), after_key = text_of(": ");
};

/// Python's json.dumps.
Text json_of(const Value& value, const JsonStyle& style);

}  // namespace quern::llm::jinja
