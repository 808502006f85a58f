#pragma once

#include "models/text/jinja/values/arguments.hpp"

namespace quern::llm::jinja {

/// `subject | name(arguments)`.
Value apply_filter(std::string_view name, const Value& subject, Arguments arguments);
bool is_filter(std::string_view name);

/// Those of the filters that take many items.
Builtins sequence_filters();

}  // namespace quern::llm::jinja
