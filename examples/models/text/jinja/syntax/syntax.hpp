// A template as a tree.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <string>

#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/comparison.hpp"

namespace quern::llm::jinja::syntax {

struct Expression;
/// Null where one is left out.
using Operand = const Expression*;

struct Argument {
    /// f(x), f(name=x), f(*x) and f(**x).
    enum class Form : std::uint8_t { positional, named, spread, spread_named };
    Form form;
    Value name;
    Operand value;
};
/// A filter or a test, without its subject.
struct Application {
    std::string name;
    std::vector<Argument> arguments;
};

struct Literal {
    Value value;
};
struct Variable {
    std::string name;
};
/// A list or a tuple.
struct Sequence {
    Kind kind;
    std::vector<Operand> items;
};
struct Mapping {
    std::vector<std::pair<Operand, Operand>> entries;
};
struct Attribute {
    Operand subject;
    Value name;
};
struct Item {
    Operand subject, key;
};
struct Slice {
    Operand subject, start, stop, step;
};
struct Call {
    Operand callee;
    std::vector<Argument> arguments;
};
struct Filter {
    Operand subject;
    Application filter;
};
struct Test {
    Operand subject;
    Application test;
};
struct Sign {
    bool is_minus;
    Operand operand;
};
struct Arithmetic {
    Operand left;
    Operator operation;
    Operand right;
};
/// a ~ b ~ c
struct Concatenation {
    std::vector<Operand> parts;
};
/// a < b <= c
struct Comparison {
    Operand first;
    std::vector<std::pair<Relation, Operand>> links;
};
struct Not {
    Operand operand;
};
struct Logic {
    Operand left;
    bool is_or;
    Operand right;
};
struct Conditional {
    Operand then, condition, otherwise;
};

struct Expression {
    std::variant<Literal, Variable, Sequence, Mapping, Attribute, Item, Slice, Call, Filter, Test, Sign, Arithmetic,
                 Concatenation, Comparison, Not, Logic, Conditional>
        form;
    int line;
};

struct Statement;
using Statements = std::vector<const Statement*>;

/// Statements with variables of their own.
struct Block {
    Statements statements{};
    /// The names that it uses outside its inner blocks, each with whether its first use is to set it unconditionally.
    /// jinja2 then hides a template's input of that name from the start of the block.
    std::map<std::string, bool, std::less<>> uses{};
};

/// What is assigned to: a name, a namespace's attribute, or several targets.
struct Target {
    std::string name{};
    std::optional<Value> attribute{};
    std::vector<Target> parts{};
};

enum class Flow : std::uint8_t { onward, next_item, out_of_loop };

struct Print {
    Operand value;
};
struct If {
    /// The condition of `else` is null.
    std::vector<std::pair<Operand, Statements>> branches;
};
struct For {
    Target target{};
    Operand items{}, condition{};
    bool is_recursive = false;
    Block body{}, otherwise{};
};
/// `break` or `continue`.
struct Jump {
    Flow flow;
};
struct Set {
    Target target;
    Operand value;
};
/// The block form of `set`, or without a target `filter`.
struct Capture {
    std::optional<Target> target;
    std::vector<Application> filters;
    Block body;
};
struct With {
    std::vector<Set> settings{};
    Block body{};
};
struct Macro {
    std::string name;
    /// With their defaults.
    std::vector<std::pair<std::string, Operand>> parameters{};
    /// Which of `caller`, `varargs` and `kwargs` it reads, and so accepts.
    std::set<std::string> extras{};
    Block body{};
};
struct CallBlock {
    Macro caller;
    const Call* call;
};

struct Statement {
    std::variant<Print, If, For, Jump, Set, Capture, With, Macro, CallBlock> form;
    int line;
};

struct Program {
    Block body;
    /// The nodes lie side by side, so that a long chain of them is freed without recursion.
    std::deque<Statement> statements;
    std::deque<Expression> expressions;
};

std::unique_ptr<const Program> parse(std::string_view source);

}  // namespace quern::llm::jinja::syntax
