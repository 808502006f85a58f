#pragma once

#include "models/text/jinja/syntax/lexer.hpp"
#include "models/text/jinja/syntax/syntax.hpp"

namespace quern::llm::jinja {

/// Steps through the lexemes, and parses what stands inside a tag. The parser of statements builds on it.
class ExpressionParser {
public:
    virtual ~ExpressionParser() = default;

    int line() const { return peek().line; }

protected:
    using Operand = syntax::Operand;

    ExpressionParser(std::vector<Lexeme> lexemes, std::deque<syntax::Expression>& expressions)
        : lexemes_(std::move(lexemes)), expressions_(expressions) {}

    const Lexeme& peek(std::size_t ahead = 0) const { return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)]; }
    bool sees(std::string_view spelling) const { return peek().spelling == spelling; }
    const Lexeme& take();
    bool accept(std::string_view spelling);
    void expect(std::string_view spelling);
    std::string name();
    [[noreturn]] void unexpected(std::string_view wanted) const;
    /// Calls `parse_item` for each item between commas, and takes the closing.
    void items_until(std::string_view closing, const std::function<void()>& parse_item);

    Operand add(decltype(syntax::Expression::form) form);
    Operand expression();
    /// Several with commas between them are a tuple. After `for` and `if`, a following `if` is not theirs.
    Operand expressions(bool allows_conditional = true);
    /// A filter's name and arguments.
    syntax::Application application();

    virtual void note_read(const std::string& variable) = 0;

private:
    // From the loosest to the tightest.
    Operand logic(bool is_or = true);
    Operand negation();
    Operand comparison();
    Operand sum();
    Operand concatenation();
    Operand product();
    Operand power();
    Operand filtered();
    Operand signed_term();
    Operand with_suffixes(Operand subject);
    Operand primary();

    Operand arithmetic(std::initializer_list<std::pair<std::string_view, Operator>> signs,
                       Operand (ExpressionParser::*tighter)());
    std::optional<Relation> relation();
    Operand test(Operand subject);
    Operand subscript(Operand subject);
    Operand word();
    std::vector<syntax::Argument> arguments();

    std::vector<Lexeme> lexemes_;
    std::size_t at_ = 0;
    std::deque<syntax::Expression>& expressions_;
};

}  // namespace quern::llm::jinja
