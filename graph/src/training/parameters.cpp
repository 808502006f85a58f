#include "graph/src/training/parameters.hpp"

#include "graph/src/ir/gradients.hpp"
#include "ops/src/core/definition.hpp"
#include "quern/ops/indexing.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/memory/tensor_storage.hpp"

namespace quern::detail {
namespace {

const std::string state_prefix = "optimizer.";

}  // namespace

const Device& check_parameters(std::string_view owner, const NamedTensors& parameters) {
    if (parameters.empty()) fail<ArgumentError>("{}: there are no parameters", owner);
    const auto& [first_name, first] = *parameters.begin();
    std::map<const TensorStorage*, std::string> names;
    for (const auto& [name, tensor] : parameters) {
        if (tensor.type() != f32)
            fail<ArgumentError>("{}: the parameter '{}' is {}, but must be f32", owner, name,
                                describe(tensor.type(), tensor.shape()));
        if (tensor.device() != first.device())
            fail<ArgumentError>("{}: the parameters '{}' and '{}' are on different devices", owner, first_name, name);
        if (name.starts_with(state_prefix))
            fail<ArgumentError>("{}: the name '{}' cannot start with '{}'", owner, name, state_prefix);
        if (const auto [other, is_new] = names.emplace(&TensorStorage::of(tensor), name); !is_new)
            fail<ArgumentError>("{}: the parameters '{}' and '{}' are the same tensor", owner, other->second, name);
    }
    return first.device();
}

const Tensor& add_optimizer_state(NamedTensors& state, std::string_view name, Type type, const Extents& shape) {
    const Tensor zeros(state.begin()->second.device(), type, shape);
    return state.emplace(state_prefix + std::string(name), zeros).first->second;
}

const Tensor& optimizer_state(const NamedTensors& state, std::string_view name) {
    return state.at(state_prefix + std::string(name));
}

std::vector<Value> states_of(Graph& graph, const NamedTensors& tensors) {
    std::vector<Value> values;
    for (const auto& [name, tensor] : tensors) values.push_back(graph.state(tensor));
    return values;
}

std::vector<Value> parameter_gradients(std::string_view owner, Graph& graph, const Value& loss,
                                       const NamedTensors& parameters, const Location& where) {
    const std::vector<Value> states = states_of(graph, parameters);
    std::vector<Value> results = gradients(loss, states, where);
    if (!varying_values(data_of(graph), states)[loss.index()])
        reject(where, owner, "the loss depends on none of the parameters, which it must read through Graph::state");
    return results;
}

Value overwrite(const Value& state, const Value& values, const Location& where) {
    return set_slice(state, Shape(state.rank(), 0), values, where);
}

}  // namespace quern::detail
