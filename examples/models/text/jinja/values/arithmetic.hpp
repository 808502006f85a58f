// Python's operators and numbers. Its integers have no bound; here one that passes 64 bits is a Failure.
#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

enum class Operator : std::uint8_t { add, subtract, multiply, divide, floor_divide, remainder, power };

Value calculate(const Value& left, Operator operation, const Value& right);
Value negated(const Value& number);
/// Towards zero.
std::int64_t truncated(double number);

[[noreturn]] void integer_overflow();

/// The number that Python's float() finds in a text. If an integer is wanted and the text is one, it is read exactly.
std::optional<Value> read_number(TextView text, Kind wanted);

}  // namespace quern::llm::jinja
