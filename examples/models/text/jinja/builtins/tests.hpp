#pragma once

#include "models/text/jinja/values/arguments.hpp"

namespace quern::llm::jinja {

/// `subject is name(arguments)`.
bool apply_test(std::string_view name, const Value& subject, Arguments arguments);

}  // namespace quern::llm::jinja
