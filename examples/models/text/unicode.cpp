#include "models/text/unicode.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "common/utf8.hpp"
#include "models/text/unicode_tables.hpp"

namespace quern::llm {
namespace {

/// No character before this one changes, or changes its neighbour.
constexpr char32_t first_mark = 0x300;

/// Korean syllables are numbered by their letters, and so need no table.
namespace hangul {
constexpr char32_t first_syllable = 0xAC00, first_lead = 0x1100, first_vowel = 0x1161, no_tail = 0x11A7;
constexpr char32_t leads = 19, vowels = 21, tails = 28;
}  // namespace hangul

struct ClassedCharacter {
    char32_t code;
    /// Zero for all but marks, which it puts in order.
    char32_t combining_class;
};

/// The last row that begins at or before `code`, or else the first.
const unicode::Row& row_near(std::span<const unicode::Row> table, char32_t code) {
    const auto after = std::ranges::upper_bound(table, code, {}, [](const unicode::Row& row) { return row[0]; });
    return after == table.begin() ? *after : *(after - 1);
}

void decompose(char32_t code, std::vector<ClassedCharacter>& characters) {
    if (code < 0x80) {
        characters.push_back({code, 0});
        return;
    }
    for (const auto& [whole, first, second] :
         {row_near(unicode::composites, code), row_near(unicode::excluded, code)}) {
        if (whole != code) continue;
        decompose(first, characters);
        if (second != 0) decompose(second, characters);
        return;
    }
    const auto& [first, last, combining_class] = row_near(unicode::marks, code);
    characters.push_back({code, code >= first && code <= last ? combining_class : 0});
}

std::optional<char32_t> composite_of(char32_t first, char32_t second) {
    using namespace hangul;
    if (second < first_mark) return std::nullopt;
    if (first - first_lead < leads && second - first_vowel < vowels)
        return first_syllable + ((first - first_lead) * vowels + second - first_vowel) * tails;
    const bool open_syllable = first - first_syllable < leads * vowels * tails && (first - first_syllable) % tails == 0;
    if (open_syllable && second > no_tail && second < no_tail + tails) return first + second - no_tail;

    static const auto by_parts = [] {
        std::map<std::pair<char32_t, char32_t>, char32_t> map;
        for (const unicode::Row& row : unicode::composites) map[{row[1], row[2]}] = row[0];
        return map;
    }();
    const auto found = by_parts.find({first, second});
    return found == by_parts.end() ? std::nullopt : std::optional(found->second);
}

void order_marks(std::vector<ClassedCharacter>& characters) {
    for (auto run = characters.begin(); run != characters.end();) {
        const auto end = std::ranges::find(run + 1, characters.end(), char32_t{0}, &ClassedCharacter::combining_class);
        if (end - run > 1) std::ranges::stable_sort(run, end, {}, &ClassedCharacter::combining_class);
        run = end;
    }
}

}  // namespace

std::string composed(std::string_view text) {
    constexpr unsigned char lead_byte_of_first_mark = 0xCC;
    if (std::ranges::all_of(text, [](unsigned char byte) { return byte < lead_byte_of_first_mark; }))
        return std::string(text);

    std::vector<ClassedCharacter> parts, joined;
    while (!text.empty()) decompose(programs::take_character(text), parts);
    order_marks(parts);

    std::optional<std::size_t> base;
    for (const ClassedCharacter& part : parts) {
        const bool reaches_base =
            base && (*base + 1 == joined.size() || joined.back().combining_class < part.combining_class);
        if (const auto composite = reaches_base ? composite_of(joined[*base].code, part.code) : std::nullopt) {
            joined[*base].code = *composite;
            continue;
        }
        if (part.combining_class == 0) base = joined.size();
        joined.push_back(part);
    }

    std::string result;
    for (const ClassedCharacter& character : joined) programs::append_character(result, character.code);
    return result;
}

}  // namespace quern::llm
