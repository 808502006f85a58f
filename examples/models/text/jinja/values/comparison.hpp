#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

enum class Relation : std::uint8_t { equal, unequal, less, at_most, greater, at_least, in, not_in };

bool holds(const Value& left, Relation relation, const Value& right);
bool equal(const Value& left, const Value& right);

/// Whether it may be a dict's key. Equal keys have equal hashes.
bool is_hashable(const Value& value);
std::size_t hash_of(const Value& key);

}  // namespace quern::llm::jinja
