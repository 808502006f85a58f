#include "models/text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <quern/error.hpp>

#include "models/text/unicode.hpp"

namespace quern::llm {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int status) {
    std::array<char, 256> message{};
    pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    return message.data();
}

/// Oniguruma's expression for PCRE2, whose \s also matches U+180E, and whose classes do not nest.
std::string translated(std::string_view expression) {
    std::string result;
    int open_classes = 0;
    for (std::string_view rest = expression; !rest.empty();) {
        const bool repeats_a_count = rest.size() > 2 && rest[0] >= '0' && rest[0] <= '9' && rest.substr(1, 2) == "}+";
        const bool combines_classes = rest.starts_with("&&") || rest.starts_with("[^") || rest.starts_with("[:");
        if (rest.starts_with(R"(\h)") || rest.starts_with(R"(\H)") ||
            (open_classes > 0 ? combines_classes : repeats_a_count))
            throw FileError(fmt::format("the tokenizer's pattern '{}' is not supported, at byte {}", expression,
                                        expression.size() - rest.size()));
        const std::string_view item = rest.substr(0, rest.front() == '\\' ? 2 : 1);
        rest.remove_prefix(item.size());
        const int were_open = open_classes;
        open_classes = std::max(0, open_classes + (item == "[" ? 1 : item == "]" ? -1 : 0));
        const bool is_inner_bracket = open_classes != were_open && std::max(open_classes, were_open) > 1;
        if (is_inner_bracket) continue;
        result += item == R"(\s)" ? R"(\p{White_Space})" : item == R"(\S)" ? R"(\P{White_Space})" : item;
    }
    return result;
}

std::shared_ptr<pcre2_code> compiled(const std::string& expression) {
    const std::string source = translated(expression);
    int status = 0;
    PCRE2_SIZE offset = 0;
    std::shared_ptr<pcre2_code> code(
        pcre2_compile(units_of(source), source.size(),
                      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &status, &offset, nullptr),
        pcre2_code_free);
    if (!code)
        throw FileError(fmt::format("the tokenizer's pattern '{}' is malformed: {}", expression, message_of(status)));
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, the pattern is interpreted.
    return code;
}

std::vector<std::string_view> split(const pcre2_code& code, std::span<const std::string_view> pieces) {
    const Owned<pcre2_match_data> match(pcre2_match_data_create_from_pattern(&code, nullptr), pcre2_match_data_free);
    const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!match || !context) throw std::bad_alloc();
    // A pattern comes from a file, and may backtrack without end.
    constexpr std::uint32_t most_heap_kibibytes = 64 << 10;
    pcre2_set_heap_limit(context.get(), most_heap_kibibytes);
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());

    std::vector<std::string_view> parts;
    for (const std::string_view piece : pieces) {
        // A long run of spaces takes a few steps for each, and must not count as a runaway match.
        const std::uint64_t most_steps = 10000 + 64 * std::uint64_t{piece.size()};
        pcre2_set_match_limit(context.get(),
                              static_cast<std::uint32_t>(std::min<std::uint64_t>(most_steps, UINT32_MAX)));
        std::size_t done = 0;
        for (std::size_t from = 0; from < piece.size();) {
            // Checking the encoding again at each match would take quadratic time.
            const int status =
                pcre2_match(&code, units_of(piece), piece.size(), from, PCRE2_NO_UTF_CHECK, match.get(), context.get());
            if (status == PCRE2_ERROR_NOMATCH) break;
            if (status < 0)
                throw FileError(
                    fmt::format("the tokenizer's pattern cannot cut the text into words: {}", message_of(status)));
            // \K can move a match's start, and PCRE2 before 10.38 lets it move anywhere.
            if (ends[0] < from || ends[1] < ends[0]) throw FileError("the tokenizer's pattern matches backwards");
            if (ends[0] > done) parts.push_back(piece.substr(done, ends[0] - done));
            done = ends[1];
            if (done > ends[0]) parts.push_back(piece.substr(ends[0], done - ends[0]));
            // A match of nothing still cuts the text, and the search goes on from the next character.
            from = done > ends[0] ? done : done + first_character(piece.substr(done)).size();
        }
        if (done < piece.size()) parts.push_back(piece.substr(done));
    }
    return parts;
}

}  // namespace

Splitter compile_pattern(const std::string& expression) {
    return [code = compiled(expression)](std::span<const std::string_view> pieces) { return split(*code, pieces); };
}

}  // namespace quern::llm
