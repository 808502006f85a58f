#pragma once

#include "quern/value.hpp"

namespace quern {

/// Adds the nodes that compute the gradient of `loss`, which is one float, with respect to each parameter. A parameter
/// is any value of floats: state, an input, a weight or a result. Its gradient is f32 and has its shape, and is zero if
/// the loss does not depend on it. Throws a GraphError that names the op if one on the way has no gradient.
std::vector<Value> gradients(const Value& loss, const std::vector<Value>& parameters,
                             Location where = Location::current());

}  // namespace quern
