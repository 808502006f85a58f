#include "models/text/jinja/values/unicode.hpp"

#include <unicode/locid.h>
#include <unicode/stringoptions.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>

namespace quern::llm::jinja {
namespace {

template <UProperty property>
bool has_property(char32_t code) {
    return u_hasBinaryProperty(static_cast<UChar32>(code), property) != 0;
}

constexpr auto is_cased = has_property<UCHAR_CASED>;

bool in_categories(char32_t code, std::uint32_t mask) {
    return (U_GET_GC_MASK(static_cast<UChar32>(code)) & mask) != 0;
}

bool is_wholly(TextView text, bool (*is_of_case)(char32_t)) {
    spend(text.size());
    const auto count = std::ranges::count_if(text, is_of_case, &Character::code);
    return count > 0 && count == std::ranges::count_if(text, is_cased, &Character::code);
}

bool ends_a_word(TextView text, std::size_t at) {
    const auto meets_cased = [](auto from, const auto& end) {
        from = std::ranges::find_if_not(from, end, has_property<UCHAR_CASE_IGNORABLE>, &Character::code);
        return from != end && is_cased(from->code());
    };
    return meets_cased(text.first(at).rbegin(), text.rend()) && !meets_cased(text.subspan(at + 1).begin(), text.end());
}

/// ICU is given one character at a time, so that each keeps its origin. Only Σ depends on its neighbours.
icu::UnicodeString form_at(TextView text, std::size_t at, Case wanted) {
    const icu::Locale& no_language = icu::Locale::getRoot();
    icu::UnicodeString form(static_cast<UChar32>(text[at].code()));
    if (wanted == Case::upper) return form.toUpper(no_language);
    if (wanted != Case::lower && (at == 0 || (wanted == Case::title && !is_cased(text[at - 1].code()))))
        return form.toTitle(nullptr, no_language, U_TITLECASE_WHOLE_STRING | U_TITLECASE_NO_BREAK_ADJUSTMENT);
    return text[at] == U'Σ' && ends_a_word(text, at) ? u"ς" : form.toLower(no_language);
}

}  // namespace

bool is_space(char32_t code) { return u_isspace(static_cast<UChar32>(code)) != 0; }
bool is_line_break(char32_t code) {
    return std::ranges::count(std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029"), code) > 0;
}
bool is_letter(char32_t code) { return in_categories(code, U_GC_L_MASK); }
bool is_decimal(char32_t code) { return in_categories(code, U_GC_ND_MASK); }
bool is_alphanumeric(char32_t code) { return in_categories(code, U_GC_L_MASK | U_GC_N_MASK); }
bool is_printable(char32_t code) { return code == ' ' || !in_categories(code, U_GC_C_MASK | U_GC_Z_MASK); }

bool is_lower(TextView text) { return is_wholly(text, has_property<UCHAR_LOWERCASE>); }
bool is_upper(TextView text) { return is_wholly(text, has_property<UCHAR_UPPERCASE>); }

Text in_case(TextView text, Case wanted) {
    spend(text.size());
    Text result;
    result.reserve(text.size());
    for (std::size_t at = 0; at < text.size(); ++at) {
        const icu::UnicodeString form = form_at(text, at, wanted);
        for (int unit = 0; unit < form.length(); unit = form.moveIndex32(unit, 1))
            result.emplace_back(form.char32At(unit), text[at].origin());
    }
    return result;
}

}  // namespace quern::llm::jinja
