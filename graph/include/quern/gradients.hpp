#pragma once

#include "quern/value.hpp"

namespace quern {

/// Adds the f32 gradient of `loss`, which is one float, with respect to each parameter: any value of floats. Throws a
/// GraphError that names the op if one on the way has no gradient.
std::vector<Value> gradients(const Value& loss, const std::vector<Value>& parameters,
                             Location where = Location::current());

}  // namespace quern
