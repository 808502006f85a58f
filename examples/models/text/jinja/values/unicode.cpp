#include "models/text/jinja/values/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

namespace quern::llm::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool in_categories(char32_t code, std::initializer_list<utf8proc_category_t> categories) {
    return std::ranges::count(categories, category_of(code)) > 0;
}

bool in_ranges(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
    return code > 0x7F &&
           std::ranges::any_of(ranges, [&](auto range) { return code >= range.first && code <= range.second; });
}

bool is_among(char32_t code, std::u32string_view codes) { return codes.find(code) != std::u32string_view::npos; }

// utf8proc lacks Unicode's properties Other_Lowercase, Other_Uppercase and Case_Ignorable.
bool is_lowercase(char32_t code) {
    return category_of(code) == UTF8PROC_CATEGORY_LL ||
           in_ranges(code,
                     {{0xAA, 0xAA},       {0xBA, 0xBA},       {0x2B0, 0x2B8},     {0x2C0, 0x2C1},    {0x2E0, 0x2E4},
                      {0x345, 0x345},     {0x37A, 0x37A},     {0x1D2C, 0x1D6A},   {0x1D78, 0x1D78},  {0x1D9B, 0x1DBF},
                      {0x2071, 0x2071},   {0x207F, 0x207F},   {0x2090, 0x209C},   {0x2170, 0x217F},  {0x24D0, 0x24E9},
                      {0x2C7C, 0x2C7D},   {0xA69C, 0xA69D},   {0xA770, 0xA770},   {0xA7F8, 0xA7F9},  {0xAB5C, 0xAB5F},
                      {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}});
}

bool is_uppercase(char32_t code) {
    return category_of(code) == UTF8PROC_CATEGORY_LU ||
           in_ranges(code,
                     {{0x2160, 0x216F}, {0x24B6, 0x24CF}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});
}

bool is_case_ignorable(char32_t code) {
    return in_categories(code, {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME, UTF8PROC_CATEGORY_CF, UTF8PROC_CATEGORY_LM,
                                UTF8PROC_CATEGORY_SK}) ||
           is_among(code, U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A");
}

bool is_cased(char32_t code) {
    return is_lowercase(code) || is_uppercase(code) || category_of(code) == UTF8PROC_CATEGORY_LT;
}

bool is_wholly(TextView text, bool (*is_of_case)(char32_t)) {
    spend(text.size());
    const auto count = std::ranges::count_if(text, is_of_case, &Character::code);
    return count > 0 && count == std::ranges::count_if(text, is_cased, &Character::code);
}

char32_t mapped(utf8proc_int32_t (*map)(utf8proc_int32_t), char32_t code) {
    return static_cast<char32_t>(map(static_cast<utf8proc_int32_t>(code)));
}

/// utf8proc changes case one for one. The characters that become several are those whose folded form is several.
std::u32string folded(char32_t code) {
    std::array<utf8proc_int32_t, 4> codes{};
    int unused_boundary = 0;
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), codes.data(), codes.size(),
                                               UTF8PROC_CASEFOLD, &unused_boundary);
    return {codes.begin(), codes.begin() + count};
}

bool ends_a_word(TextView text, std::size_t at) {
    const auto meets_cased = [](auto from, const auto& end) {
        from = std::ranges::find_if_not(from, end, is_case_ignorable, &Character::code);
        return from != end && is_cased(from->code());
    };
    return meets_cased(text.first(at).rbegin(), text.rend()) && !meets_cased(text.subspan(at + 1).begin(), text.end());
}

std::u32string lower_form(TextView text, std::size_t at) {
    const char32_t code = text[at].code();
    if (code == U'Σ' && ends_a_word(text, at)) return U"ς";
    if (code == U'İ') return folded(code);
    return {mapped(utf8proc_tolower, code)};
}

std::u32string upper_form(char32_t code) {
    std::u32string form = folded(code);
    if (form.size() == 1 || is_uppercase(code)) form = {code};
    for (char32_t& part : form) part = mapped(utf8proc_toupper, part);
    return form;
}

std::u32string title_form(char32_t code) {
    std::u32string form = folded(code);
    const char32_t simple = mapped(utf8proc_totitle, code);
    if (form.size() == 1 || !is_lowercase(code) || category_of(simple) == UTF8PROC_CATEGORY_LT) return {simple};
    char32_t& first = *std::ranges::find_if(form, is_cased);
    first = mapped(utf8proc_totitle, first);
    constexpr char32_t iota_subscript = 0x345;
    if (form.back() == U'ι') form.back() = iota_subscript;
    return form;
}

}  // namespace

bool is_space(char32_t code) {
    return is_line_break(code) || is_among(code, U" \t\x1F") || category_of(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_line_break(char32_t code) { return is_among(code, U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029"); }

bool is_letter(char32_t code) {
    return in_categories(code, {UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT, UTF8PROC_CATEGORY_LM,
                                UTF8PROC_CATEGORY_LO});
}

bool is_decimal(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

bool is_alphanumeric(char32_t code) {
    return is_letter(code) || in_categories(code, {UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NL, UTF8PROC_CATEGORY_NO});
}

bool is_printable(char32_t code) {
    return code == ' ' || !(is_space(code) || in_categories(code, {UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CF,
                                                                   UTF8PROC_CATEGORY_CO, UTF8PROC_CATEGORY_CN}));
}

bool is_lower(TextView text) { return is_wholly(text, is_lowercase); }

bool is_upper(TextView text) { return is_wholly(text, is_uppercase); }

Text in_case(TextView text, Case wanted) {
    spend(text.size());
    const auto form_at = [&](std::size_t at) {
        if (wanted == Case::upper) return upper_form(text[at].code());
        const bool leads =
            wanted != Case::lower && (at == 0 || (wanted == Case::title && !is_cased(text[at - 1].code())));
        return leads ? title_form(text[at].code()) : lower_form(text, at);
    };
    Text result;
    result.reserve(text.size());
    for (std::size_t at = 0; at < text.size(); ++at)
        for (const char32_t code : form_at(at)) result.emplace_back(code, text[at].origin());
    return result;
}

}  // namespace quern::llm::jinja
