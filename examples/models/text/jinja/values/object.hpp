// The values that have an identity, and may have state.
#pragma once

#include "models/text/jinja/values/arguments.hpp"

namespace quern::llm::jinja {

class Object {
public:
    virtual ~Object() = default;

    /// As Value::depth. One that drops what it holds before the rendering ends need not count it.
    virtual int depth() const { return 0; }
    virtual std::optional<Value> attribute(const Value& name);
    virtual Value call(Arguments arguments);
    virtual std::optional<Value> next() { return std::nullopt; }
};

/// `depth` must be greater than that of any value that the callable holds.
Value make_function(std::function<Value(Arguments)> body, int depth = 0);
/// As in Python, it is always true, has no length, and gives its items once.
Value make_generator(Stream stream, int depth);

class Namespace : public Object {
public:
    std::optional<Value> attribute(const Value& name) override;
    void set(const Value& name, Value value);
    void clear() { attributes_ = {}; }

private:
    Dict attributes_;
};

}  // namespace quern::llm::jinja
