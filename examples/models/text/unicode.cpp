#include "models/text/unicode.hpp"

#include <fmt/core.h>
#include <unicode/errorcode.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <utf8.h>

#include <algorithm>
#include <quern/error.hpp>
#include <utility>

namespace quern::llm {
namespace {

class IcuStatus : public icu::ErrorCode {
    void handleFailure() const override { throw Error(fmt::format("ICU cannot normalize the text: {}", errorName())); }
};

/// Characters that are newer than Unicode 9 stay as they are, since Hugging Face's tokenizers do not know them.
const icu::Normalizer2& form_c() {
    static const icu::FilteredNormalizer2 normalizer = [] {
        IcuStatus status;
        static icu::UnicodeSet known(u"[:age=9.0:]", status);
        const icu::Normalizer2* newest = icu::Normalizer2::getNFCInstance(status);
        status.assertSuccess();
        return icu::FilteredNormalizer2(*newest, *known.freeze());
    }();
    return normalizer;
}

/// Whether more characters attach to one than the 30 of Unicode's stream-safe format. No writing does that.
bool has_heaped_marks(std::string_view text) {
    constexpr int most_marks = 30;
    const icu::Normalizer2& normalizer = form_c();
    int marks = 0;
    for (const char* at = text.data(); at != text.data() + text.size() && marks <= most_marks;)
        marks = normalizer.hasBoundaryBefore(static_cast<UChar32>(utf8::unchecked::next(at))) ? 0 : marks + 1;
    return marks > most_marks;
}

/// The same text in a form whose marks ICU need not move. It moves each one by one, which takes quadratic time.
std::string with_marks_in_order(std::string_view text) {
    const icu::Normalizer2& normalizer = form_c();
    const auto class_of = [&](char32_t code) { return normalizer.getCombiningClass(static_cast<UChar32>(code)); };
    std::u32string codes;
    icu::UnicodeString parts;
    for (const char32_t code : utf8::utf8to32(text)) {
        if (!normalizer.getDecomposition(static_cast<UChar32>(code), parts)) parts.setTo(static_cast<UChar32>(code));
        for (int at = 0; at < parts.length(); at = parts.moveIndex32(at, 1)) codes.push_back(parts.char32At(at));
    }
    for (auto run = codes.begin(), end = run; run != codes.end(); run = end) {
        end = std::ranges::find(run + 1, codes.end(), 0, class_of);
        if (end - run > 1) std::ranges::stable_sort(run, end, {}, class_of);
    }
    return utf8::utf32to8(codes);
}

}  // namespace

std::string_view first_character(std::string_view text) {
    const char* end = text.data();
    if (!text.empty()) utf8::unchecked::next(end);
    return text.substr(0, end - text.data());
}

std::string_view last_character(std::string_view text) {
    text.remove_prefix(text.size() - std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
    auto start = static_cast<std::int32_t>(text.size());
    if (start > 0) U8_BACK_1(reinterpret_cast<const std::uint8_t*>(text.data()), 0, start);
    return text.substr(start);
}

bool is_white_space(std::string_view character) {
    return !character.empty() && u_isUWhiteSpace(static_cast<UChar32>(utf8::unchecked::peek_next(character.begin())));
}

bool belongs_to_a_word(std::string_view character) {
    static IcuStatus status;
    static const icu::UnicodeSet word(uR"([[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]&[:age=14.0:]])", status);
    status.assertSuccess();
    return word.contains(icu::UnicodeString::fromUTF8(character));
}

std::string composed(std::string_view text) {
    // No character before U+0300 changes, or changes its neighbour.
    constexpr unsigned char lead_byte_of_first_mark = 0xCC;
    if (std::ranges::all_of(text, [](unsigned char byte) { return byte < lead_byte_of_first_mark; }))
        return std::string(text);

    const std::string ordered = has_heaped_marks(text) ? with_marks_in_order(text) : std::string(text);
    if (ordered.size() > INT32_MAX) throw ArgumentError("the text is too long to normalize; give it in parts");
    std::string result;
    icu::StringByteSink sink(&result);
    IcuStatus status;
    form_c().normalizeUTF8(0, ordered, sink, nullptr, status);
    status.assertSuccess();
    return result;
}

std::string Utf8Stream::push(std::string_view bytes) {
    pending_ += bytes;
    auto finished = static_cast<std::int32_t>(pending_.size());
    U8_TRUNCATE_IF_INCOMPLETE(pending_, 0, finished);
    std::string text;
    icu::UnicodeString::fromUTF8({pending_.data(), finished}).toUTF8String(text);
    pending_.erase(0, finished);
    return text;
}

std::string Utf8Stream::finish() { return std::exchange(pending_, {}).empty() ? "" : "\uFFFD"; }

}  // namespace quern::llm
