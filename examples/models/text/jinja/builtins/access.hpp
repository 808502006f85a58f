// The parts of a value, as jinja2's sandbox finds them. One that is missing is undefined.
#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

/// `subject.name`: an attribute or a method, or else an item.
Value attribute_of(const Value& subject, const Value& name);
/// `subject[key]`: an item, or else an attribute or a method.
Value item_of(const Value& subject, const Value& key);
/// `subject[start:stop:step]`, with None for what is left out.
Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace quern::llm::jinja
