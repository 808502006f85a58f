// Small calls of every op that has a gradient.
#pragma once

#include "tests/support/harness.hpp"

namespace quern::test {

/// A graph whose loss is a random weighted sum of one result.
class GradientCase {
public:
    GradientCase() : n(device_case.symbol("n", {3, 2})) {}

    /// An f32 input that is a parameter.
    Value operator()(const Shape& shape, const Fill& fill = uniform(-2, 2));
    /// An input that is not.
    Value given(Type type, const Shape& shape, const Fill& fill = uniform(-2, 2));

    /// Adds the loss and its gradients.
    void differentiate(const Value& result);
    /// Compares the references' gradients with central differences of their loss, for each value of `n`.
    void check_differences() const;
    /// The ops that lie between the parameters and the loss.
    std::set<std::string> forward_ops() const;

    Case device_case;
    /// A symbolic size.
    const Size n;
    std::vector<Value> gradients;

private:
    std::vector<std::pair<Value, Fill>> inputs_;
    std::vector<Value> parameters_;
    /// The graph up to the loss, which is its last value.
    detail::GraphData forward_;
};

struct GradientExample {
    std::string name;
    std::function<Value(GradientCase&)> build;
};
std::vector<GradientExample> gradient_examples();

}  // namespace quern::test
