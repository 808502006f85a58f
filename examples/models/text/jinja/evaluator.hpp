#pragma once

#include "models/text/jinja/builtins/globals.hpp"
#include "models/text/jinja/scope.hpp"
#include "models/text/jinja/template.hpp"

namespace quern::llm::jinja {

/// One rendering. Its halves are in expressions.cpp and statements.cpp.
class Evaluator {
public:
    Evaluator(const Inputs& inputs, std::size_t most_characters) : inputs_(inputs), most_characters_(most_characters) {}

    Text render(const syntax::Program& program);

private:
    using Flow = syntax::Flow;

    /// None for an operand that is left out.
    Value evaluate(syntax::Operand expression, const Scope& scope);
    Arguments evaluate(const std::vector<syntax::Argument>& arguments, const Scope& scope);
    Value look_up(std::string_view name, const Scope& scope);
    Value call(const syntax::Call& call, const Scope& scope, const std::optional<Value>& caller = {});

    Value value_of(const syntax::Literal& literal, const Scope& scope);
    Value value_of(const syntax::Variable& variable, const Scope& scope);
    Value value_of(const syntax::Sequence& sequence, const Scope& scope);
    Value value_of(const syntax::Mapping& mapping, const Scope& scope);
    Value value_of(const syntax::Attribute& attribute, const Scope& scope);
    Value value_of(const syntax::Item& item, const Scope& scope);
    Value value_of(const syntax::Slice& slice, const Scope& scope);
    Value value_of(const syntax::Call& call, const Scope& scope);
    Value value_of(const syntax::Filter& filter, const Scope& scope);
    Value value_of(const syntax::Test& test, const Scope& scope);
    Value value_of(const syntax::Sign& sign, const Scope& scope);
    Value value_of(const syntax::Arithmetic& arithmetic, const Scope& scope);
    Value value_of(const syntax::Concatenation& concatenation, const Scope& scope);
    Value value_of(const syntax::Comparison& comparison, const Scope& scope);
    Value value_of(const syntax::Not& negation, const Scope& scope);
    Value value_of(const syntax::Logic& logic, const Scope& scope);
    Value value_of(const syntax::Conditional& conditional, const Scope& scope);

    Flow run(const syntax::Statements& statements, Scope& scope, Text& out);
    void write(TextView text, Text& out) const;
    void assign(const syntax::Target& target, const Value& value, Scope& scope);
    Flow run_loop(const syntax::For& loop, const Value& items, int level, const Scope& scope, Text& out);
    Stream chosen_items(const syntax::For& loop, const Value& items, const Scope& scope);
    Value define(const syntax::Macro& macro, Scope& scope);
    void bind(const syntax::Macro& macro, Arguments& arguments, Scope& scope);

    Flow execute(const syntax::Print& print, Scope& scope, Text& out);
    Flow execute(const syntax::If& choice, Scope& scope, Text& out);
    Flow execute(const syntax::For& loop, Scope& scope, Text& out);
    Flow execute(const syntax::Jump& jump, Scope& scope, Text& out);
    Flow execute(const syntax::Set& set, Scope& scope, Text& out);
    Flow execute(const syntax::Capture& capture, Scope& scope, Text& out);
    Flow execute(const syntax::With& with, Scope& scope, Text& out);
    Flow execute(const syntax::Macro& macro, Scope& scope, Text& out);
    Flow execute(const syntax::CallBlock& block, Scope& scope, Text& out);

    const Inputs& inputs_;
    std::size_t most_characters_;
    Globals globals_;
    /// That of the innermost statement or expression under way, for errors.
    int line_ = 1;
};

}  // namespace quern::llm::jinja
