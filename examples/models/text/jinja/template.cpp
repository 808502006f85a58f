// Runs a template's statements.
#include "models/text/jinja/template.hpp"

#include <utility>

#include "models/text/jinja/loop.hpp"
#include "models/text/jinja/scope.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/printing.hpp"

namespace quern::llm::jinja {
namespace {

using syntax::Flow;

Flow run(const syntax::Statements& statements, Scope& scope, Text& out);

void write(TextView text, const Scope& scope, Text& out) {
    const std::size_t most = scope.rendering.most_characters;
    if (out.size() + text.size() > most) fail("it writes more than {} characters", most);
    out += text;
}

void assign(const syntax::Target& target, const Value& value, Scope& scope) {
    const Nesting nesting;
    if (target.attribute) {
        const Value owner = look_up(target.name, scope);
        if (!owner.is(Kind::name_space)) owner.reject("a namespace, so its attributes cannot be set");
        static_cast<Namespace*>(owner.object())->set(*target.attribute, value);
    } else if (target.parts.empty()) {
        scope.set(target.name, value);
    } else {
        const List items = list_of(value);
        if (items.size() != target.parts.size())
            fail("{} values are assigned to {} names", items.size(), target.parts.size());
        for (std::size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
    }
}

Stream chosen_items(const syntax::For& loop, const Value& items, const Scope& scope) {
    if (!loop.condition) return stream_of(items);
    return [&loop, &scope, next = stream_of(items)] {
        const Nesting nesting;
        static const syntax::Block of_condition;
        while (std::optional<Value> item = next()) {
            if (!loop.target.parts.empty()) item = Value(list_of(*item), Kind::tuple);
            Scope inner(of_condition, &scope);
            assign(loop.target, *item, inner);
            if (evaluate(loop.condition, inner).truth()) return item;
        }
        return std::optional<Value>();
    };
}

Flow run_loop(const syntax::For& loop, const Value& items, int level, const Scope& scope, Text& out) {
    const Nesting nesting;
    const Loop::Recursion recursion = [&](const Value& inner_items) {
        Text text;
        run_loop(loop, inner_items, level + 1, scope, text);
        return text;
    };
    const bool has_length = !loop.condition && !items.is(Kind::generator);
    Loop progress(chosen_items(loop, items, scope), has_length ? std::optional(std::ssize(items)) : std::nullopt, level,
                  loop.is_recursive ? recursion : nullptr);
    const Value variable = progress.variable();

    // jinja2 runs `else` unless the body has once reached its end.
    bool has_completed = false;
    while (const std::optional<Value> item = progress.advance()) {
        Scope inner(loop.body, &scope);
        inner.set("loop", variable);
        assign(loop.target, *item, inner);
        const Flow flow = run(loop.body.statements, inner, out);
        if (flow == Flow::out_of_loop) break;
        has_completed |= flow == Flow::onward;
    }
    if (has_completed) return Flow::onward;
    Scope inner(loop.otherwise, &scope);
    return run(loop.otherwise.statements, inner, out);
}

void bind(const syntax::Macro& macro, Arguments& arguments, Scope& scope) {
    const Nesting nesting;
    const auto missing = [](std::string_view name) {
        return Value::undefined(fmt::format("the argument '{}' is missing", name));
    };
    spend(macro.parameters.size());
    std::vector<std::pair<std::string_view, syntax::Operand>> defaults;
    for (const auto& [name, otherwise] : macro.parameters) {
        const std::optional<Value> given = arguments.take_if_given(name);
        scope.set(name, given ? *given : missing(name));
        if (!given && otherwise) defaults.emplace_back(name, otherwise);
    }
    if (macro.extras.contains("caller"))
        scope.set("caller", arguments.take_named("caller").value_or(missing("caller")));
    if (macro.extras.contains("varargs")) scope.set("varargs", {arguments.take_positional(), Kind::tuple});
    if (macro.extras.contains("kwargs")) scope.set("kwargs", arguments.take_all_named());
    arguments.finish(macro.name);
    // Last, since a default may read the other parameters.
    for (const auto& [name, otherwise] : defaults) scope.set(name, evaluate(otherwise, scope));
}

Value define(const syntax::Macro& macro, Scope& scope) {
    return make_function([&macro, home = scope.watch()](Arguments arguments) {
        if (home.expired()) unsupported(fmt::format("calling the macro '{}' after its block has ended", macro.name));
        Scope inner(macro.body, home.lock().get());
        bind(macro, arguments, inner);
        Text text;
        run(macro.body.statements, inner, text);
        return text;
    });
}

Flow execute(const syntax::Print& print, Scope& scope, Text& out) {
    write(string_of(evaluate(print.value, scope)).text(), scope, out);
    return Flow::onward;
}

Flow execute(const syntax::If& choice, Scope& scope, Text& out) {
    for (const auto& [condition, statements] : choice.branches)
        if (!condition || evaluate(condition, scope).truth()) return run(statements, scope, out);
    return Flow::onward;
}

Flow execute(const syntax::For& loop, Scope& scope, Text& out) {
    return run_loop(loop, evaluate(loop.items, scope), 0, scope, out);
}

Flow execute(const syntax::Jump& jump, Scope& /*scope*/, Text& /*out*/) { return jump.flow; }

Flow execute(const syntax::Set& set, Scope& scope, Text& /*out*/) {
    assign(set.target, evaluate(set.value, scope), scope);
    return Flow::onward;
}

Flow execute(const syntax::Capture& capture, Scope& scope, Text& out) {
    Scope inner(capture.body, &scope);
    Text text;
    if (const Flow flow = run(capture.body.statements, inner, text); flow != Flow::onward) return flow;
    Value value = std::move(text);
    for (const auto& [name, arguments] : capture.filters) value = apply_filter(name, value, evaluate(arguments, inner));
    if (capture.target)
        assign(*capture.target, value, scope);
    else
        write(value.text(), scope, out);
    return Flow::onward;
}

Flow execute(const syntax::With& with, Scope& scope, Text& out) {
    Scope inner(with.body, &scope);
    for (const auto& [target, value] : with.settings) assign(target, evaluate(value, scope), inner);
    return run(with.body.statements, inner, out);
}

Flow execute(const syntax::Macro& macro, Scope& scope, Text& /*out*/) {
    scope.set(macro.name, define(macro, scope));
    return Flow::onward;
}

Flow execute(const syntax::CallBlock& block, Scope& scope, Text& out) {
    write(make_call(*block.call, scope, define(block.caller, scope)).text(), scope, out);
    return Flow::onward;
}

Flow run(const syntax::Statements& statements, Scope& scope, Text& out) {
    const int outer_line = scope.rendering.line;
    Flow flow = Flow::onward;
    for (const syntax::Statement* statement : statements) {
        scope.rendering.line = statement->line;
        const Nesting nesting;
        flow = std::visit([&](const auto& form) { return execute(form, scope, out); }, statement->form);
        if (flow != Flow::onward) break;
    }
    scope.rendering.line = outer_line;
    return flow;
}

}  // namespace

Template::Template(std::string_view source) : program_(syntax::parse(source)) {}

Text Template::render(const Inputs& inputs, const Limits& limits) const {
    const Budget budget(limits);
    Rendering rendering{inputs, limits.output_characters};
    Text out;
    try {
        Scope scope(program_->body, nullptr, rendering);
        run(program_->body.statements, scope, out);
    } catch (const Failure& failure) {
        fail("line {}: {}", rendering.line, failure.what());
    }
    return out;
}

}  // namespace quern::llm::jinja
