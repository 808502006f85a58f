#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

/// The number that Python's float() finds in a text. If an integer is wanted and the text is one, it is read exactly.
std::optional<Value> read_number(TextView text, Kind wanted);

}  // namespace quern::llm::jinja
