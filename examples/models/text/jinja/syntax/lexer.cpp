#include "models/text/jinja/syntax/lexer.hpp"

#include <utf8.h>

#include "common/strings.hpp"
#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

constexpr std::size_t longest_name = 256, most_lexemes = 100'000;

/// With \n for every ending of a line, and without the last.
Text normal_source(std::string_view written) {
    if (!utf8::is_valid(written)) fail("it is not UTF-8 at byte {}", utf8::find_invalid(written));
    Text source = text_of(programs::replaced(programs::replaced(written, "\r\n", "\n"), "\r", "\n"));
    if (ends_with(source, text_of("\n"))) source.pop_back();
    return source;
}

/// 36 for what is neither a digit nor a letter of ASCII.
int digit_value(char32_t code) {
    if (code >= '0' && code <= '9') return static_cast<int>(code - '0');
    const char32_t lower = code | 0x20;
    return lower >= 'a' && lower <= 'z' ? static_cast<int>(lower - 'a') + 10 : 36;
}

class Lexer {
public:
    explicit Lexer(std::string_view source) : source_(normal_source(source)) {}

    std::vector<Lexeme> run() {
        try {
            while (at_ < source_.size()) read_text_and_tag();
        } catch (const Failure& failure) {
            fail("line {}: {}", line(), failure.what());
        }
        emit(Lexeme::Type::end);
        return std::move(lexemes_);
    }

private:
    char32_t peek(std::size_t ahead = 0) const {
        return at_ + ahead < source_.size() ? source_[at_ + ahead].code() : 0;
    }
    TextView since(std::size_t start) const { return TextView(source_).subspan(start, at_ - start); }

    bool sees(std::string_view ascii) const {
        for (std::size_t i = 0; i < ascii.size(); ++i)
            if (peek(i) != static_cast<char32_t>(ascii[i])) return false;
        return true;
    }
    bool accept(std::string_view ascii) {
        if (!sees(ascii)) return false;
        at_ += ascii.size();
        return true;
    }
    void skip_spaces() {
        while (is_space(peek())) ++at_;
    }

    int line() {
        for (; counted_ < std::min(at_, source_.size()); ++counted_) line_ += source_[counted_] == U'\n' ? 1 : 0;
        return line_;
    }
    void emit(Lexeme::Type type, std::string spelling = {}, Value value = {}) {
        if (lexemes_.size() == most_lexemes) fail("it has more than {} names, signs and literals", most_lexemes);
        lexemes_.push_back({type, line(), std::move(spelling), std::move(value)});
    }

    void read_text_and_tag() {
        const std::size_t start = at_;
        while (at_ < source_.size() && !sees("{{") && !sees("{%") && !sees("{#")) ++at_;
        emit_text(start);
        if (const std::optional<std::size_t> end = find_tag_end("raw")) {
            at_ = *end;
            read_raw();
        } else if (accept_opening("{#")) {
            skip_comment();
        } else if (accept_opening("{{")) {
            read_tag("{{", "}}");
        } else if (accept_opening("{%")) {
            read_tag("{%", "%}");
        }
    }

    /// What lies between `start` and the tag that comes next, less the spaces that the tag takes.
    void emit_text(std::size_t start) {
        TextView text = since(start);
        const TextView bare = stripped(text, Side::right);
        if (peek(2) == '-') {
            text = bare;
        } else if (peek(2) != '+' && (sees("{%") || sees("{#"))) {
            std::size_t line_start = at_;
            while (line_start > start + bare.size() && source_[line_start - 1] != U'\n') --line_start;
            if (line_start == 0 || source_[line_start - 1] == U'\n') text = text.first(line_start - start);
        }
        if (!text.empty()) emit(Lexeme::Type::text, {}, copy_of(text));
    }

    bool accept_opening(std::string_view opening) {
        if (!accept(opening)) return false;
        if (peek() == '-' || peek() == '+') ++at_;
        return true;
    }

    /// Also takes the spaces that follow, as far as the closing asks.
    bool accept_closing(const std::string& closing) {
        const bool is_block = closing != "}}";
        if (accept('-' + closing)) {
            skip_spaces();
        } else if (accept(closing)) {
            if (is_block) accept("\n");
        } else {
            return is_block && accept('+' + closing);
        }
        return true;
    }

    /// If a tag of this one word comes next, where its closing begins.
    std::optional<std::size_t> find_tag_end(std::string_view word) {
        const std::size_t start = at_;
        std::optional<std::size_t> end;
        if (accept_opening("{%")) {
            skip_spaces();
            const bool matches = accept(word);
            skip_spaces();
            if (matches && (sees("%}") || sees("-%}") || sees("+%}"))) end = at_;
        }
        at_ = start;
        return end;
    }

    void skip_comment() {
        for (; !accept_closing("#}"); ++at_)
            if (at_ >= source_.size()) fail("a comment has no end");
    }

    void read_raw() {
        // Unlike other tags, this one keeps the end of its line.
        if (!accept("%}")) accept_closing("%}");
        const std::size_t start = at_;
        for (; !find_tag_end("endraw"); ++at_)
            if (at_ >= source_.size()) fail("'raw' has no 'endraw'");
        emit_text(start);
        at_ = *find_tag_end("endraw");
        accept_closing("%}");
    }

    void read_tag(const std::string& opening, const std::string& closing) {
        emit(Lexeme::Type::sign, opening);
        open_braces_ = 0;
        for (skip_spaces(); open_braces_ > 0 || !accept_closing(closing); skip_spaces()) {
            if (at_ >= source_.size()) fail("'{}' has no '{}'", opening, closing);
            if (peek() == '\'' || peek() == '"')
                read_string();
            else if (digit_value(peek()) < 10)
                read_numeral();
            else if (sees_name())
                read_name();
            else
                read_sign();
        }
        emit(Lexeme::Type::sign, closing);
    }

    bool sees_name() const { return peek() == '_' || is_alphanumeric(peek()); }

    void read_name() {
        const std::size_t start = at_;
        while (sees_name()) ++at_;
        if (at_ - start > longest_name) fail("a name has more than {} characters", longest_name);
        emit(Lexeme::Type::name, utf8_of(since(start)));
    }

    void read_sign() {
        for (const std::string_view sign : {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "<",
                                            ">",  "=",  ".",  ":",  "|",  ",",  "(", ")", "[", "]", "{", "}"}) {
            if (!accept(sign)) continue;
            open_braces_ += sign == "{" ? 1 : sign == "}" ? -1 : 0;
            return emit(Lexeme::Type::sign, std::string(sign));
        }
        fail("'{}' has no meaning in a tag", utf8_of(TextView(source_).subspan(at_, 1)));
    }

    /// Without the underscores that may stand between them.
    std::string take_digits(int base) {
        std::string digits;
        while (digit_value(peek(peek() == '_' ? 1 : 0)) < base) {
            accept("_");
            digits += static_cast<char>(source_[at_++].code());
        }
        return digits;
    }

    void read_numeral() {
        const char32_t letter = peek() == '0' ? peek(1) | 0x20 : 0;
        const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
        const std::size_t start = at_;
        if (base != 10) at_ += 2;
        const std::string digits = take_digits(base);
        // In rows.0.1, each number is an index.
        if (base == 10 && source_[start - 1] != U'.' && accept_float_tail())
            return emit(Lexeme::Type::number, {}, *read_number(since(start), Kind::floating));
        if (digits.empty()) fail("a number has no digits");
        const auto number = programs::parse_integer<std::int64_t>(digits, base);
        if (!number) integer_overflow();
        emit(Lexeme::Type::number, {}, *number);
    }

    bool accept_float_tail() {
        const std::size_t start = at_;
        const auto accept_digits_after = [&](std::size_t signs) {
            if (digit_value(peek(signs)) >= 10) return;
            at_ += signs;
            take_digits(10);
        };
        if (peek() == '.') accept_digits_after(1);
        if (peek() == 'e' || peek() == 'E') accept_digits_after(peek(1) == '+' || peek(1) == '-' ? 2 : 1);
        return at_ > start;
    }

    void read_string() {
        const Character quote = source_[at_++];
        Text text;
        for (;;) {
            if (at_ >= source_.size()) fail("a string has no end");
            const Character character = source_[at_++];
            if (character == quote) return emit(Lexeme::Type::string, {}, std::move(text));
            if (character != U'\\')
                text.push_back(character);
            else if (!accept("\n"))
                text.emplace_back(take_escape());
        }
    }

    /// Python's. A backslash that begins none stands for itself.
    char32_t take_escape() {
        constexpr std::u32string_view letters = U"\\'\"abfnrtv", meanings = U"\\'\"\a\b\f\n\r\t\v";
        if (const std::size_t place = letters.find(peek()); place != std::u32string_view::npos) {
            ++at_;
            return meanings[place];
        }
        if (digit_value(peek()) < 8) return take_code(8, 1, 3);
        if (accept("x")) return take_code(16, 2, 2);
        if (accept("u")) return take_code(16, 4, 4);
        if (accept("U")) return take_code(16, 8, 8);
        if (peek() == 'N') unsupported("the escape \\N");
        if (peek() > 0x7F) unsupported("a backslash before a character that is not ASCII");
        return '\\';
    }

    char32_t take_code(int base, int fewest_digits, int most_digits) {
        char32_t code = 0;
        int digits = 0;
        for (; digits < most_digits && digit_value(peek()) < base; ++digits, ++at_)
            code = code * base + digit_value(peek());
        if (digits < fewest_digits || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            fail("an escape in a string is not a character");
        return code;
    }

    Text source_;
    std::size_t at_ = 0, counted_ = 0;
    int line_ = 1;
    /// Inside a dict, }} does not close the tag.
    int open_braces_ = 0;
    std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(source).run(); }

}  // namespace quern::llm::jinja
