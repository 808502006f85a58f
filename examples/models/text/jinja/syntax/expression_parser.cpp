#include "models/text/jinja/syntax/expression_parser.hpp"

#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {

using syntax::Operand;

const Lexeme& ExpressionParser::take() {
    const Lexeme& lexeme = peek();
    ++at_;
    return lexeme;
}

bool ExpressionParser::accept(std::string_view spelling) {
    if (!sees(spelling)) return false;
    take();
    return true;
}

void ExpressionParser::expect(std::string_view spelling) {
    if (!accept(spelling)) unexpected(fmt::format("'{}'", spelling));
}

std::string ExpressionParser::name() {
    if (peek().type != Lexeme::Type::name) unexpected("a name");
    return take().spelling;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
    if (peek().type == Lexeme::Type::end) fail("it ends where {} should be", wanted);
    if (peek().spelling.empty()) fail("{} stands where {} should be", peek().value.type_name(), wanted);
    fail("'{}' stands where {} should be", peek().spelling, wanted);
}

void ExpressionParser::items_until(std::string_view closing, const std::function<void()>& parse_item) {
    while (!accept(closing)) {
        parse_item();
        if (!accept(",")) return expect(closing);
    }
}

Operand ExpressionParser::add(decltype(syntax::Expression::form) form) {
    return &expressions_.emplace_back(syntax::Expression{std::move(form), lexemes_[at_ - 1].line});
}

Operand ExpressionParser::expressions(bool allows_conditional) {
    const auto one = [&] { return allows_conditional ? expression() : logic(); };
    std::vector<Operand> items{one()};
    if (!sees(",")) return items.front();
    while (accept(",") && !sees(")") && !sees("}}") && !sees("%}")) items.push_back(one());
    return add(syntax::Sequence{Kind::tuple, std::move(items)});
}

Operand ExpressionParser::expression() {
    const Nesting nesting;
    Operand result = logic();
    while (accept("if")) result = add(syntax::Conditional{result, logic(), accept("else") ? expression() : nullptr});
    return result;
}

Operand ExpressionParser::logic(bool is_or) {
    const Nesting nesting;
    const auto tighter = [&] { return is_or ? logic(false) : negation(); };
    Operand result = tighter();
    while (accept(is_or ? "or" : "and")) result = add(syntax::Logic{result, is_or, tighter()});
    return result;
}

Operand ExpressionParser::negation() {
    const Nesting nesting;
    return accept("not") ? add(syntax::Not{negation()}) : comparison();
}

std::optional<Relation> ExpressionParser::relation() {
    static const std::map<std::string_view, Relation> relations{
        {"==", Relation::equal},  {"!=", Relation::unequal},  {"<", Relation::less}, {"<=", Relation::at_most},
        {">", Relation::greater}, {">=", Relation::at_least}, {"in", Relation::in}};
    if (peek(1).spelling == "in" && accept("not") && accept("in")) return Relation::not_in;
    return relations.contains(peek().spelling) ? std::optional(relations.at(take().spelling)) : std::nullopt;
}

Operand ExpressionParser::comparison() {
    syntax::Comparison chain{sum(), {}};
    while (const std::optional<Relation> link = relation()) chain.links.emplace_back(*link, sum());
    return chain.links.empty() ? chain.first : add(std::move(chain));
}

Operand ExpressionParser::arithmetic(std::initializer_list<std::pair<std::string_view, Operator>> signs,
                                     Operand (ExpressionParser::*tighter)()) {
    const Nesting nesting;
    for (Operand result = (this->*tighter)();;) {
        const auto* sign = std::ranges::find_if(signs, [&](const auto& entry) { return sees(entry.first); });
        if (sign == signs.end()) return result;
        take();
        result = add(syntax::Arithmetic{result, sign->second, (this->*tighter)()});
    }
}

Operand ExpressionParser::sum() {
    return arithmetic({{"+", Operator::add}, {"-", Operator::subtract}}, &ExpressionParser::concatenation);
}

Operand ExpressionParser::concatenation() {
    std::vector<Operand> parts{product()};
    while (accept("~")) parts.push_back(product());
    return parts.size() == 1 ? parts.front() : add(syntax::Concatenation{std::move(parts)});
}

Operand ExpressionParser::product() {
    return arithmetic({{"*", Operator::multiply},
                       {"/", Operator::divide},
                       {"//", Operator::floor_divide},
                       {"%", Operator::remainder}},
                      &ExpressionParser::power);
}

/// Unlike Python's, it binds to the left, and less tightly than a sign.
Operand ExpressionParser::power() { return arithmetic({{"**", Operator::power}}, &ExpressionParser::filtered); }

Operand ExpressionParser::filtered() {
    for (Operand result = signed_term();;) {
        if (accept("|"))
            result = add(syntax::Filter{result, application()});
        else if (accept("is"))
            result = accept("not") ? add(syntax::Not{test(result)}) : test(result);
        else if (accept("("))
            result = add(syntax::Call{result, arguments()});
        else
            return result;
    }
}

syntax::Application ExpressionParser::application() {
    return {name(), accept("(") ? arguments() : std::vector<syntax::Argument>()};
}

Operand ExpressionParser::test(Operand subject) {
    const bool has_brackets = peek(1).spelling == "(";
    syntax::Application test = application();
    // One argument needs no brackets, as in `n is divisibleby 3`.
    const bool argument_follows =
        peek().type == Lexeme::Type::sign ? sees("[") || sees("{") : !sees("else") && !sees("or") && !sees("and");
    if (!has_brackets && argument_follows)
        test.arguments.push_back({syntax::Argument::Form::positional, {}, with_suffixes(primary())});
    return add(syntax::Test{subject, std::move(test)});
}

Operand ExpressionParser::signed_term() {
    const Nesting nesting;
    if (sees("-") || sees("+")) return add(syntax::Sign{take().spelling == "-", signed_term()});
    return with_suffixes(primary());
}

Operand ExpressionParser::with_suffixes(Operand subject) {
    for (;;) {
        if (accept("("))
            subject = add(syntax::Call{subject, arguments()});
        else if (accept("["))
            subject = subscript(subject);
        else if (!accept("."))
            return subject;
        else if (peek().type == Lexeme::Type::number)
            subject = add(syntax::Item{subject, primary()});
        else
            subject = add(syntax::Attribute{subject, text_of(name())});
    }
}

Operand ExpressionParser::subscript(Operand subject) {
    const auto bound = [&] { return sees(":") || sees("]") ? nullptr : expression(); };
    const Operand start = sees(":") ? nullptr : expression();
    const Operand result = accept(":") ? add(syntax::Slice{subject, start, bound(), accept(":") ? bound() : nullptr})
                                       : add(syntax::Item{subject, start});
    expect("]");
    return result;
}

std::vector<syntax::Argument> ExpressionParser::arguments() {
    using Form = syntax::Argument::Form;
    std::vector<syntax::Argument> arguments;
    items_until(")", [&] {
        if (peek(1).spelling == "=") {
            Value key = text_of(name());
            take();
            arguments.push_back({Form::named, std::move(key), expression()});
        } else {
            arguments.push_back({accept("*")    ? Form::spread
                                 : accept("**") ? Form::spread_named
                                                : Form::positional,
                                 {},
                                 expression()});
        }
    });
    return arguments;
}

Operand ExpressionParser::primary() {
    if (peek().type == Lexeme::Type::name) return word();
    if (peek().type == Lexeme::Type::number) return add(syntax::Literal{take().value});
    if (peek().type == Lexeme::Type::string) {
        Text text;
        while (peek().type == Lexeme::Type::string) text += take().value.text();
        return add(syntax::Literal{std::move(text)});
    }
    if (accept("(")) {
        const Operand inner = sees(")") ? add(syntax::Sequence{Kind::tuple, {}}) : expressions();
        expect(")");
        return inner;
    }
    if (accept("[")) {
        syntax::Sequence list{Kind::list, {}};
        items_until("]", [&] { list.items.push_back(expression()); });
        return add(std::move(list));
    }
    if (!accept("{")) unexpected("an expression");
    syntax::Mapping mapping;
    items_until("}", [&] {
        const Operand key = expression();
        expect(":");
        mapping.entries.emplace_back(key, expression());
    });
    return add(std::move(mapping));
}

Operand ExpressionParser::word() {
    if (accept("true") || accept("True")) return add(syntax::Literal{true});
    if (accept("false") || accept("False")) return add(syntax::Literal{false});
    if (accept("none") || accept("None")) return add(syntax::Literal{});
    note_read(peek().spelling);
    return add(syntax::Variable{name()});
}

}  // namespace quern::llm::jinja
