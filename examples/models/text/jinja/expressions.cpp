#include <utility>

#include "models/text/jinja/scope.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/printing.hpp"

namespace quern::llm::jinja {
namespace {

Value value_of(const syntax::Literal& literal, const Scope& /*scope*/) { return literal.value; }

Value value_of(const syntax::Variable& variable, const Scope& scope) { return look_up(variable.name, scope); }

Value value_of(const syntax::Sequence& sequence, const Scope& scope) {
    List items;
    for (const syntax::Operand item : sequence.items) items.push_back(evaluate(item, scope));
    return {std::move(items), sequence.kind};
}

Value value_of(const syntax::Mapping& mapping, const Scope& scope) {
    Dict dict;
    for (const auto& entry : mapping.entries) {
        const Value key = evaluate(entry.first, scope);
        dict.set(key, evaluate(entry.second, scope));
    }
    return dict;
}

Value value_of(const syntax::Attribute& attribute, const Scope& scope) {
    return attribute_of(evaluate(attribute.subject, scope), attribute.name);
}

Value value_of(const syntax::Item& item, const Scope& scope) {
    const Value subject = evaluate(item.subject, scope);
    return item_of(subject, evaluate(item.key, scope));
}

Value value_of(const syntax::Slice& slice, const Scope& scope) {
    const Value subject = evaluate(slice.subject, scope), start = evaluate(slice.start, scope),
                stop = evaluate(slice.stop, scope);
    return slice_of(subject, start, stop, evaluate(slice.step, scope));
}

Value value_of(const syntax::Call& call, const Scope& scope) { return make_call(call, scope); }

Value value_of(const syntax::Filter& filter, const Scope& scope) {
    const Value subject = evaluate(filter.subject, scope);
    return apply_filter(filter.filter.name, subject, evaluate(filter.filter.arguments, scope));
}

Value value_of(const syntax::Test& test, const Scope& scope) {
    const Value subject = evaluate(test.subject, scope);
    return apply_test(test.test.name, subject, evaluate(test.test.arguments, scope));
}

Value value_of(const syntax::Sign& sign, const Scope& scope) {
    const Value number = evaluate(sign.operand, scope);
    if (!number.is_number()) number.reject("a number");
    return sign.is_minus ? negated(number) : calculate(number, Operator::multiply, 1);
}

Value value_of(const syntax::Arithmetic& arithmetic, const Scope& scope) {
    const Value left = evaluate(arithmetic.left, scope);
    return calculate(left, arithmetic.operation, evaluate(arithmetic.right, scope));
}

Value value_of(const syntax::Concatenation& concatenation, const Scope& scope) {
    std::optional<Shared<Character>> text;
    for (const syntax::Operand operand : concatenation.parts) {
        const Value part = string_of(evaluate(operand, scope));
        text = text ? text->followed_by(part.characters()) : part.characters();
    }
    return *std::move(text);
}

Value value_of(const syntax::Comparison& comparison, const Scope& scope) {
    Value left = evaluate(comparison.first, scope);
    for (const auto& [relation, operand] : comparison.links) {
        Value right = evaluate(operand, scope);
        if (!holds(left, relation, right)) return false;
        left = std::move(right);
    }
    return true;
}

Value value_of(const syntax::Not& negation, const Scope& scope) { return !evaluate(negation.operand, scope).truth(); }

Value value_of(const syntax::Logic& logic, const Scope& scope) {
    const Value left = evaluate(logic.left, scope);
    return left.truth() == logic.is_or ? left : evaluate(logic.right, scope);
}

Value value_of(const syntax::Conditional& conditional, const Scope& scope) {
    if (evaluate(conditional.condition, scope).truth()) return evaluate(conditional.then, scope);
    return conditional.otherwise ? evaluate(conditional.otherwise, scope)
                                 : Value::undefined("an 'if' that is false has no 'else'");
}

}  // namespace

Value evaluate(syntax::Operand expression, const Scope& scope) {
    if (!expression) return {};
    const Nesting nesting;
    const int outer_line = std::exchange(scope.rendering.line, expression->line);
    Value value = std::visit([&](const auto& form) { return value_of(form, scope); }, expression->form);
    scope.rendering.line = outer_line;
    return value;
}

Arguments evaluate(const std::vector<syntax::Argument>& arguments, const Scope& scope) {
    using Form = syntax::Argument::Form;
    const Nesting nesting;
    Arguments values;
    for (const auto& [form, name, operand] : arguments) {
        const Value value = evaluate(operand, scope);
        if (form == Form::positional) values.add(value);
        if (form == Form::named) values.add(name, value);
        if (form == Form::spread)
            for (const Value& item : list_of(value)) values.add(item);
        if (form == Form::spread_named)
            for (const Value& pair : pairs_of(value.dict())) values.add(pair.at(0), pair.at(1));
    }
    return values;
}

Value look_up(std::string_view name, const Scope& scope) {
    if (const Value* variable = scope.find(name)) return *variable;
    if (!scope.hides_input(name)) {
        const Inputs& inputs = scope.rendering.inputs;
        if (const auto input = inputs.find(name); input != inputs.end()) return input->second;
        if (std::optional<Value> global = scope.rendering.globals.find(name)) return *std::move(global);
    }
    return Value::undefined(fmt::format("'{}' is undefined", name));
}

Value make_call(const syntax::Call& call, const Scope& scope, const std::optional<Value>& caller) {
    const Nesting nesting;
    const Value callee = evaluate(call.callee, scope);
    Arguments arguments = evaluate(call.arguments, scope);
    if (caller) arguments.add(text_of("caller"), *caller);
    if (!callee.object()) callee.reject("a function");
    return callee.object()->call(std::move(arguments));
}

}  // namespace quern::llm::jinja
