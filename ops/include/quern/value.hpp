#pragma once

#include <memory>
#include <source_location>

#include "quern/attributes.hpp"
#include "quern/size.hpp"
#include "quern/type.hpp"
#include "quern/weight.hpp"

namespace quern {

/// The caller's source line, which errors name.
using Location = std::source_location;

/// The type and shape of a value.
struct TensorType {
    Type type = f32;
    Shape shape{};

    /// The number of axes.
    int rank() const { return static_cast<int>(shape.size()); }
    /// The number of values.
    Size count() const;
    /// As "f32[tokens, 512]".
    std::string to_string() const;
    bool operator==(const TensorType&) const = default;
};

class Builder;

/// A tensor in a graph. It is a cheap handle, and still identifies the value to a plan after the graph is gone.
class Value {
public:
    /// Its type, its shape and the number of its axes.
    Type type() const { return tensor_type().type; }
    const Shape& shape() const { return tensor_type().shape; }
    int rank() const { return tensor_type().rank(); }
    /// The size of one axis. Negative axes count from the end.
    const Size& size(int axis, Location where = Location::current()) const;
    /// Its type and shape together.
    const TensorType& tensor_type() const { return *type_; }

    /// Its graph, for adding weights or ops beside it. Throws a GraphError if that has been destroyed.
    Builder& builder() const;

    /// Together a key for maps of values, which outlasts the graph: its graph's `id`, and its number in that graph.
    std::uint64_t graph_id() const;
    int index() const { return index_; }

private:
    friend class Builder;
    struct Owner;
    Value(std::shared_ptr<const Owner> owner, int index, TensorType type);

    std::shared_ptr<const Owner> owner_;
    int index_;
    std::shared_ptr<const TensorType> type_;
};

/// What ops need of a graph in order to add to it. `Graph` is one, and apps do not derive others.
class Builder {
public:
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;
    virtual ~Builder();

    /// Adds a node of the registered op `op`, and returns its outputs. On an error the graph is unchanged.
    virtual std::vector<Value> apply(std::string_view op, std::vector<Value> inputs, Attributes attributes = {},
                                     Location where = Location::current()) = 0;
    /// The value of a constant tensor. The same weight always gives the same value.
    virtual Value weight(const Weight& weight) = 0;
    /// A small constant vector of f32. Equal vectors give the same value.
    virtual Value constant(const std::vector<float>& values) = 0;

    /// No other graph of this process ever has it. It moves with the graph.
    std::uint64_t id() const;

protected:
    Builder();
    Builder(Builder&& other) noexcept;
    Builder& operator=(Builder&& other) noexcept;
    Value make_value(int index, TensorType type) const;

private:
    friend Value named(const Value& x, std::string name);
    virtual void set_name(const Value& /*value*/, std::string&& /*name*/) {}

    std::shared_ptr<Value::Owner> owner_;
};

/// Gives x a name, under which `DebugOptions::on_value` sees it and a loaded graph finds it, and returns x. A name
/// costs other plans nothing.
Value named(const Value& x, std::string name);

}  // namespace quern
