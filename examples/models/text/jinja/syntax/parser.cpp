#include <utility>

#include "models/text/jinja/syntax/expression_parser.hpp"
#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {
namespace {

/// Each function for a tag begins after the tag's name, and ends before the %} of its last tag.
class Parser : public ExpressionParser {
public:
    Parser(std::string_view source, syntax::Program& program)
        : ExpressionParser(lex(source), program.expressions), program_(program), place_{.block = &program.body} {}

    /// Up to a tag with one of these names, which is left to be taken; without any, up to the template's end.
    syntax::Statements statements(std::initializer_list<std::string_view> ends) {
        const Nesting nesting;
        syntax::Statements statements;
        while (peek().type != Lexeme::Type::end) {
            const auto append = [&, first_line = line()](Form form) {
                statements.push_back(&program_.statements.emplace_back(syntax::Statement{std::move(form), first_line}));
            };
            if (peek().type == Lexeme::Type::text) {
                append(syntax::Print{add(syntax::Literal{take().value})});
            } else if (accept("{{")) {
                append(syntax::Print{expressions()});
                expect("}}");
            } else {
                expect("{%");
                if (std::ranges::count(ends, peek().spelling) > 0) return statements;
                append(tag());
                expect("%}");
            }
        }
        if (ends.size() > 0) unexpected(fmt::format("'{}'", *ends.begin()));
        return statements;
    }

private:
    using Form = decltype(syntax::Statement::form);

    /// What surrounds the statements that are being parsed.
    struct Place {
        syntax::Block* block;
        bool is_conditional = false, is_in_loop = false;
    };

    Form tag() {
        const Nesting nesting;
        if (accept("if")) return branches();
        if (accept("for")) return loop();
        if (accept("set")) return assignment();
        if (accept("filter")) return capture(std::nullopt, {application()}, "endfilter");
        if (accept("with")) return with();
        if (accept("macro")) return macro();
        if (accept("call")) return call_block();
        if (accept("generation")) return generation();
        if (accept("print")) return syntax::Print{expression()};
        if (!sees("break") && !sees("continue")) reject_tag(name());
        if (!place_.is_in_loop) fail("'{}' is outside a loop", name());
        return syntax::Jump{name() == "break" ? syntax::Flow::out_of_loop : syntax::Flow::next_item};
    }

    [[noreturn]] static void reject_tag(const std::string& tag) {
        if (tag.starts_with("end") || tag == "else" || tag == "elif") fail("'{}' is out of place", tag);
        unsupported(fmt::format("the tag '{}'", tag));
    }

    syntax::Statements body(std::initializer_list<std::string_view> ends) {
        accept(":");
        expect("%}");
        return statements(ends);
    }

    /// Parses with `block` as the one whose uses of names are noted.
    void inside(syntax::Block& block, bool is_in_loop, const std::function<void()>& parse_part) {
        const Place outer = std::exchange(place_, {.block = &block, .is_in_loop = is_in_loop});
        parse_part();
        place_ = outer;
    }

    void fill(syntax::Block& block, bool is_in_loop, std::string_view end) {
        inside(block, is_in_loop, [&] { block.statements = body({end}); });
        take();
    }

    void note_read(const std::string& variable) override {
        place_.block->uses.try_emplace(variable, false);
        if (variable == "caller" || variable == "varargs" || variable == "kwargs")
            for (syntax::Macro* macro : open_macros_) macro->extras.insert(variable);
    }

    void note_write(const syntax::Target& target) {
        if (target.parts.empty())
            place_.block->uses.try_emplace(target.name, !target.attribute && !place_.is_conditional);
        for (const syntax::Target& part : target.parts) note_write(part);
    }

    syntax::Target target() {
        const Nesting nesting;
        const auto one = [&] {
            syntax::Target target;
            if (accept("(")) {
                target = this->target();
                expect(")");
            } else {
                target.name = name();
                if (accept(".")) target.attribute = text_of(name());
            }
            return target;
        };
        syntax::Target several{.parts = {one()}};
        if (!sees(",")) return std::move(several.parts.front());
        while (accept(",") && !sees(")")) several.parts.push_back(one());
        return several;
    }

    syntax::If branches() {
        const bool was_conditional = std::exchange(place_.is_conditional, true);
        syntax::If statement;
        do {
            const Operand condition = expressions(false);
            statement.branches.emplace_back(condition, body({"endif", "elif", "else"}));
        } while (accept("elif"));
        if (accept("else")) statement.branches.emplace_back(nullptr, body({"endif"}));
        take();
        place_.is_conditional = was_conditional;
        return statement;
    }

    syntax::For loop() {
        syntax::For loop{.target = target()};
        expect("in");
        loop.items = expressions(false);
        syntax::Block of_condition;
        if (accept("if")) inside(of_condition, false, [&] { loop.condition = expression(); });
        loop.is_recursive = accept("recursive");
        inside(loop.body, true, [&] { loop.body.statements = body({"endfor", "else"}); });
        if (name() == "else") fill(loop.otherwise, place_.is_in_loop && !loop.is_recursive, "endfor");
        return loop;
    }

    Form assignment() {
        const syntax::Target assigned = target();
        const Operand value = accept("=") ? expressions() : nullptr;
        note_write(assigned);
        if (value) return syntax::Set{assigned, value};
        return capture(assigned, {}, "endset");
    }

    syntax::Capture capture(std::optional<syntax::Target> target, std::vector<syntax::Application> filters,
                            std::string_view end) {
        syntax::Capture capture{std::move(target), std::move(filters), {}};
        while (accept("|")) capture.filters.push_back(application());
        fill(capture.body, place_.is_in_loop, end);
        return capture;
    }

    syntax::With with() {
        syntax::With with;
        while (!sees("%}")) {
            if (!with.settings.empty()) expect(",");
            syntax::Target assigned = target();
            expect("=");
            with.settings.push_back({std::move(assigned), expression()});
        }
        fill(with.body, place_.is_in_loop, "endwith");
        return with;
    }

    /// transformers marks the assistant's text with it, for training. It adds nothing but a scope.
    syntax::With generation() {
        syntax::With with;
        fill(with.body, false, "endgeneration");
        return with;
    }

    void parameters(syntax::Macro& macro) {
        inside(macro.body, false, [&] {
            items_until(")", [&] {
                std::string parameter = name();
                macro.parameters.emplace_back(std::move(parameter), accept("=") ? expression() : nullptr);
            });
        });
    }

    void fill_macro(syntax::Macro& macro, std::string_view end) {
        open_macros_.push_back(&macro);
        fill(macro.body, false, end);
        open_macros_.pop_back();
        for (const auto& parameter : macro.parameters) macro.extras.erase(parameter.first);
    }

    syntax::Macro macro() {
        syntax::Macro macro{name()};
        note_write({.name = macro.name});
        expect("(");
        parameters(macro);
        fill_macro(macro, "endmacro");
        return macro;
    }

    syntax::CallBlock call_block() {
        syntax::Macro caller{"caller"};
        if (accept("(")) parameters(caller);
        const auto* call = std::get_if<syntax::Call>(&expression()->form);
        if (!call) fail("'call' must be followed by a call");
        fill_macro(caller, "endcall");
        return {std::move(caller), call};
    }

    syntax::Program& program_;
    Place place_;
    std::vector<syntax::Macro*> open_macros_;
};

}  // namespace

std::unique_ptr<const syntax::Program> syntax::parse(std::string_view source) {
    auto program = std::make_unique<syntax::Program>();
    Parser parser(source, *program);
    try {
        program->body.statements = parser.statements({});
    } catch (const Failure& failure) {
        fail("line {}: {}", parser.line(), failure.what());
    }
    return program;
}

}  // namespace quern::llm::jinja
