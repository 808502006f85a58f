// Python's two ways to fill in a pattern, for strings, integers and fixed-point floats.
#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

/// `pattern % values`.
Value format_with_percent(const Value& pattern, const Value& values);
/// `pattern.format(...)`.
Value format_with_braces(TextView pattern, const List& positional, const Dict& named);

/// Rounded correctly to that many decimals.
std::string fixed_point(double number, std::int64_t decimals);

}  // namespace quern::llm::jinja
