#pragma once

#include "quern/tensor.hpp"
#include "quern/value.hpp"

namespace quern {

class OpRegistry;
namespace detail {
struct GraphAccess;
}

/// A computation, as data. Ops add to it, and `compile` plans it for a device.
class Graph final : public Builder {
public:
    /// An empty graph that may use the standard ops.
    Graph();
    /// A graph that may use the ops of `registry`, which it copies.
    explicit Graph(const OpRegistry& registry);
    Graph(Graph&& other) noexcept;
    Graph& operator=(Graph&& other) noexcept;
    Graph(const Graph&) = delete;
    Graph& operator=(const Graph&) = delete;
    ~Graph() override;

    /// A size that may differ in each run. Memory is planned for its maximum.
    Size symbol(std::string name, Bounds bounds, Location where = Location::current());
    /// A tensor that the caller gives to the plan.
    Value input(std::string name, Type type, Shape shape, Location where = Location::current());
    /// The value of a constant tensor. The same weight always gives the same value.
    Value weight(const Weight& weight) override;
    /// A small constant vector of f32.
    Value constant(const std::vector<float>& values) override;
    /// A tensor that lasts from run to run, as it is when a run starts. `set_rows` makes its next version.
    Value state(const Tensor& tensor);

    /// Adds a node of the registered op `op`, and returns its outputs. Quern's own ops each have a function for this.
    std::vector<Value> apply(std::string_view op, std::vector<Value> inputs, Attributes attributes = {},
                             Location where = Location::current()) override;

    /// A drawing, in Graphviz's language.
    std::string to_dot() const;

private:
    friend struct detail::GraphAccess;
    struct Contents;
    Contents& contents() const;
    void set_name(const Value& value, std::string&& name) override;
    Value value_at(int index) const;
    std::unique_ptr<Contents> contents_;
};

}  // namespace quern
