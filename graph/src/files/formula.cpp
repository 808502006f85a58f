#include "graph/src/files/formula.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"

namespace quern::detail {
namespace {

/// These bound the memory and the stack that a formula can take. The length holds for each part once it is multiplied
/// out, too.
constexpr std::size_t longest_formula = 4096;
constexpr int deepest_formula = 200;

class FormulaParser {
public:
    FormulaParser(std::string_view text, std::span<const Symbol> symbols)
        : text_(text), rest_(text), symbols_(symbols) {}

    Size parse() {
        check_length(text_);
        Size size = sum();
        skip_spaces();
        if (!rest_.empty()) refuse("goes on after its end");
        return size;
    }

private:
    [[noreturn]] void refuse(std::string_view reason) const {
        fail<GraphError>("the size {} {}", in_quotes(text_), reason);
    }
    void check_length(std::string_view text) const {
        if (text.size() > longest_formula) refuse(fmt::format("takes more than {} characters", longest_formula));
    }
    Size checked(Size part) const {
        check_length(part.to_string());
        return part;
    }

    void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }
    bool take(char mark) {
        skip_spaces();
        if (!rest_.starts_with(mark)) return false;
        rest_.remove_prefix(1);
        return true;
    }

    Size sum() {
        if (++depth_ > deepest_formula) refuse(fmt::format("has brackets more than {} deep", deepest_formula));
        Size size = take('-') ? 0 - product() : product();
        for (bool adds = false; (adds = take('+')) || take('-');)
            size = checked(adds ? size + product() : size - product());
        --depth_;
        return size;
    }

    Size sum_before(char mark) {
        Size size = sum();
        if (!take(mark)) refuse(fmt::format("lacks a '{}'", mark));
        return size;
    }

    Size product() {
        Size size = factor();
        for (bool multiplies = false; (multiplies = take('*')) || take('/');)
            size = checked(multiplies ? size * factor() : size / factor());
        return size;
    }

    Size factor() {
        if (take('(')) return sum_before(')');
        std::string_view word = rest_.substr(0, rest_.find_first_of("+-*/(),"));
        rest_.remove_prefix(word.size());
        word = word.substr(0, word.find_last_not_of(' ') + 1);

        if (word == "min" && take('(')) {
            const Size first = sum_before(',');
            return checked(min(first, sum_before(')')));
        }
        if (const auto symbol = std::ranges::find(symbols_, word, &Symbol::name); symbol != symbols_.end())
            return size_of(*symbol);
        std::int64_t number = 0;
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
        if (error != std::errc{} || end != word.data() + word.size())
            refuse(fmt::format("has {} where a number or a symbol belongs", in_quotes(word)));
        return number;
    }

    std::string_view text_, rest_;
    std::span<const Symbol> symbols_;
    int depth_ = 0;
};

}  // namespace

Size parse_formula(std::string_view text, std::span<const Symbol> symbols) {
    return FormulaParser(text, symbols).parse();
}

}  // namespace quern::detail
