#pragma once

#include <span>

#include "quern/op_registry.hpp"

namespace quern::detail {

class Expression;

/// One row of the table of elementwise ops.
struct Elementwise {
    std::string_view name;
    std::size_t arity;
    /// With {0}, {1} and {2} for the operands. It may use kernels/lib/elementwise/functions.cl.
    std::string_view code;
    double (*reference)(double a, double b, double c);
    /// The gradient of each operand, from the operands, the result y and its gradient g. One that is missing is zero.
    std::vector<Expression> (*gradients)(const Expression& a, const Expression& b, const Expression& c,
                                         const Expression& y, const Expression& g);
    /// The reference for integers, which wraps around. Null if the op takes only floats.
    std::int64_t (*integer_reference)(std::int64_t a, std::int64_t b, std::int64_t c) = nullptr;
};
std::span<const Elementwise> elementwise_table();

/// A tree of elementwise ops in postfix form: "$0 silu $1 mul". `$k` is input k, `#x` is the double whose bits
/// are x in hexadecimal, and `%x` the i64, for one that no double holds.
class Expression {
public:
    explicit Expression(std::string_view text);

    std::string text() const;
    std::size_t length() const { return words_.size(); }
    /// With each input k replaced by `inputs[k]`.
    Expression substituted(std::span<const Expression> inputs) const;
    static Expression input(std::size_t index);
    /// Whole numbers stay exact, for integers' sake. Others are rounded to f32.
    static Expression number(const Literal& value);
    /// An op of the table, applied to operands.
    static Expression of(std::string_view op, std::initializer_list<Expression> operands);
    Expression(double value) : Expression(number(value)) {}  // NOLINT(google-explicit-constructor)
    friend Expression operator+(const Expression& a, const Expression& b) { return of("add", {a, b}); }
    friend Expression operator-(const Expression& a, const Expression& b) { return of("sub", {a, b}); }
    friend Expression operator*(const Expression& a, const Expression& b) { return of("mul", {a, b}); }
    friend Expression operator/(const Expression& a, const Expression& b) { return of("div", {a, b}); }

    bool uses(std::size_t input) const;
    /// The gradient of one of its `inputs` inputs, unless that is zero. There the result is input number `inputs`, and
    /// the result's gradient is the input after that.
    std::optional<Expression> gradient(std::size_t input, std::size_t inputs) const;

    double evaluate(std::span<const double> inputs) const;
    /// As a kernel computes it whose operands and result are all integers.
    std::int64_t evaluate_integers(std::span<const std::int64_t> inputs) const;
    /// Adds a node for each of its ops, in f32.
    Value applied_to(const std::vector<Value>& inputs) const;
    /// The body of an OpenCL function that returns it as a `Real`, given the code of each input.
    std::string code(std::span<const std::string> inputs) const;

private:
    std::vector<std::string> words_;
};

/// An OpenCL expression of type `Real`.
std::string number_code(const Literal& number);
/// Throws a GraphError unless `type` is a float type, or an integer type that holds the number.
void expect_number_of(Type type, const Literal& number);
/// The type that plain tensors give together. Throws a GraphError for a mixture of floats and integers.
Type common_type(std::span<const TensorType> inputs, bool takes_integers);

/// The attributes of `map`, the op that chains of elementwise ops are fused into.
struct MapAttributes {
    std::string expression;
    Type type = f32;
    void fields(auto visit) { visit("expression", expression), visit("type", type); }
};

/// Adds a node that computes the expression in f32. It reads only those of the values that the expression uses.
Value map_of(const Expression& expression, const std::vector<Value>& values);

}  // namespace quern::detail
