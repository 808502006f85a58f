// Reverse-mode differentiation: walks a graph's nodes backwards, and asks each op for the gradients of its inputs.
#include "graph/src/ir/gradients.hpp"

#include <algorithm>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "quern/graph.hpp"

namespace quern {
namespace detail {

std::vector<bool> varying_values(const GraphData& graph, const std::vector<Value>& parameters) {
    std::vector<bool> varies(graph.values.size());
    for (const Value& parameter : parameters) varies[parameter.index()] = true;
    for (const Node& node : graph.nodes) {
        if (node.op->name == "stop_gradient") continue;
        if (std::ranges::none_of(node.inputs, [&](int input) { return varies[input]; })) continue;
        for (const int output : node.outputs) varies[output] = !is_integer(graph.values[output].type.type);
    }
    return varies;
}

std::vector<bool> values_behind(const GraphData& graph, const Value& loss) {
    std::vector<bool> is_behind(graph.values.size());
    is_behind[loss.index()] = true;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (node->op->name == "stop_gradient") continue;
        if (std::ranges::none_of(node->outputs, [&](int output) { return is_behind[output]; })) continue;
        for (const int input : node->inputs) is_behind[input] = !is_integer(graph.values[input].type.type);
    }
    return is_behind;
}

class Differentiation {
public:
    Differentiation(Graph& graph, const std::vector<Value>& parameters)
        : graph_(graph), varies_(varying_values(data_of(graph), parameters)), totals_(varies_.size()) {}

    void run(const Value& loss, const Location& where) {
        const std::size_t forward_nodes = data_of(graph_).nodes.size();
        totals_[loss.index()] = full(graph_, f32, loss.shape(), 1, where);
        for (std::size_t number = forward_nodes; number-- > 0;) {
            // A copy, since the list grows.
            const Node node = data_of(graph_).nodes[number];
            if (!is_on_the_way(node)) continue;
            const std::size_t first_added = data_of(graph_).nodes.size();
            try {
                pass_back(node);
            } catch (const GraphError& error) {
                reject(where, "gradients", "{} at {}: {}", node.op->name, describe(node.where), error.what());
            }
            credit_to(node, first_added);
        }
    }

    Value total(const Value& value) const {
        const auto& known = totals_[value.index()];
        return known ? *known : full(graph_, f32, value.shape(), 0);
    }

private:
    bool is_on_the_way(const Node& node) const {
        return std::ranges::any_of(node.inputs, [&](int input) { return varies_[input]; }) &&
               std::ranges::any_of(node.outputs, [&](int output) { return totals_[output].has_value(); });
    }

    void pass_back(const Node& node) {
        if (!node.op->gradient) throw GraphError("this op has no gradient");
        Backward call{node.attributes};
        for (const int input : node.inputs) {
            call.inputs.push_back(GraphAccess::value_at(graph_, input));
            call.wanted.push_back(varies_[input]);
        }
        for (const int output : node.outputs)
            call.gradients.push_back(total(call.outputs.emplace_back(GraphAccess::value_at(graph_, output))));

        const Gradients parts = node.op->gradient(call);
        if (parts.size() > call.inputs.size())
            fail<GraphError>("it gave {} gradients for {} inputs", parts.size(), call.inputs.size());
        for (std::size_t i = 0; i < parts.size(); ++i)
            if (const auto& part = parts[i]; part && call.wanted[i]) add_to(call.inputs[i], *part);
    }

    void add_to(const Value& input, const Value& part) {
        if (part.graph_id() != graph_.id()) throw GraphError("it gave a gradient that belongs to another graph");
        if (!is_float(part.type()) || broadcast(input.shape(), part.shape()) != part.shape())
            fail<GraphError>("it gave {} as the gradient of {}", part.tensor_type(), input.tensor_type());
        // An app's op may give one of its operands, and later ops may write to what they are given.
        const Value fitted =
            sum_to(GraphAccess::is_state(graph_, part) ? cast(part, f32) : as_type(part, f32), input.shape());
        auto& total = totals_[input.index()];
        total = total ? *total + fitted : fitted;
    }

    /// Profiles and errors then point to the forward op and the caller's line, and not into Quern.
    void credit_to(const Node& forward, std::size_t first_added) {
        for (Node& added : std::span(GraphAccess::data(graph_).nodes).subspan(first_added)) {
            added.where = forward.where;
            if (added.op->name == "map") added.label = forward.label + "_gradient";
        }
    }

    Graph& graph_;
    /// For each value that the graph had at the start: whether it depends on a parameter, and its gradient so far.
    std::vector<bool> varies_;
    Gradients totals_;
};

}  // namespace detail

std::vector<Value> gradients(const Value& loss, const std::vector<Value>& parameters, Location where) {
    const auto demand = [&](bool holds, std::string_view role, const Value& value, std::string_view rule) {
        if (!holds) detail::reject(where, "gradients", "{} is {}, but {}", role, value.tensor_type(), rule);
    };
    auto* graph = dynamic_cast<Graph*>(&loss.builder());
    if (graph == nullptr) detail::reject(where, "gradients", "the loss does not belong to a Graph");
    demand(is_float(loss.type()) && loss.tensor_type().count() == 1, "the loss", loss, "must be a single float");
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        const std::string role = fmt::format("parameter {}", i);
        demand(parameters[i].graph_id() == loss.graph_id(), role, parameters[i], "belongs to another graph");
        demand(is_float(parameters[i].type()), role, parameters[i], "must be f32, f16 or bf16");
    }

    detail::Differentiation differentiation(*graph, parameters);
    differentiation.run(loss, where);
    std::vector<Value> results;
    results.reserve(parameters.size());
    // Two parameters may have one gradient, but each result can be bound and named by itself.
    for (const Value& parameter : parameters) results.push_back(cast(differentiation.total(parameter), f32, where));
    return results;
}

}  // namespace quern
