#pragma once

#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {

/// A `for` loop under way. It reads ahead only when asked, since its condition may depend on what its body sets.
class Loop {
public:
    /// Runs the loop again on other items, and gives the text.
    using Recursion = std::function<Value(const Value& items)>;

    /// `length` is given if it is known, and `recursion` if the loop is recursive.
    Loop(Stream items, std::optional<std::int64_t> length, int level, Recursion recursion);

    /// Moves on to the next item.
    std::optional<Value> advance();
    /// What the template knows as `loop`. Using it after the loop has ended is a Failure.
    Value variable() const;

private:
    struct State;
    class Variable;

    std::shared_ptr<State> state_;
};

}  // namespace quern::llm::jinja
