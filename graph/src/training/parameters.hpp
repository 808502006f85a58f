// What optimisers share in handling their parameters.
#pragma once

#include "quern/checkpoint.hpp"
#include "quern/graph.hpp"

namespace quern::detail {

/// Their device. Throws an ArgumentError that starts with `owner` unless they are distinct f32 tensors of one device.
const Device& check_parameters(std::string_view owner, const NamedTensors& parameters);

/// Adds zeros under the name "optimizer.NAME", and returns them.
const Tensor& add_optimizer_state(NamedTensors& state, std::string_view name, Type type, const Extents& shape);
const Tensor& optimizer_state(const NamedTensors& state, std::string_view name);

std::vector<Value> states_of(Graph& graph, const NamedTensors& tensors);
/// Throws a GraphError that starts with `owner` if the loss depends on none of the parameters.
std::vector<Value> parameter_gradients(std::string_view owner, Graph& graph, const Value& loss,
                                       const NamedTensors& parameters, const Location& where);
/// Writes all of a state.
Value overwrite(const Value& state, const Value& values, const Location& where = Location::current());

}  // namespace quern::detail
