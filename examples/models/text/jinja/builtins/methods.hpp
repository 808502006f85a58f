#pragma once

#include "models/text/jinja/values/arguments.hpp"

namespace quern::llm::jinja {

/// A method of a string, a list or a dict, bound to it. One that would change it is undefined, as in the sandbox.
std::optional<Value> find_method(const Value& subject, std::string_view name);

const Builtins& string_methods();

}  // namespace quern::llm::jinja
