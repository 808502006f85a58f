#include "common/utf8.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace quern::programs {
namespace {

constexpr std::string_view replacement = "\xEF\xBF\xBD";

struct Character {
    enum State : std::uint8_t { whole, unfinished, malformed };
    State state;
    std::size_t length;
};

Character first_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return {Character::whole, 1};
    if (lead < 0xC2 || lead > 0xF4) return {Character::malformed, 1};
    const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;

    // The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF.
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (std::size_t i = 1; i < length; ++i) {
        if (i == text.size()) return {Character::unfinished, i};
        const auto byte = static_cast<unsigned char>(text[i]);
        if (byte < low || byte > high) return {Character::malformed, i};
        low = 0x80;
        high = 0xBF;
    }
    return {Character::whole, length};
}

}  // namespace

std::optional<std::size_t> find_invalid_utf8(std::string_view text) {
    for (std::size_t offset = 0; offset < text.size();) {
        // Most of a large JSON file is ASCII.
        while (offset + 1 < text.size() && static_cast<unsigned char>(text[offset]) < 0x80) ++offset;
        const Character character = first_character(text.substr(offset));
        if (character.state != Character::whole) return offset;
        offset += character.length;
    }
    return std::nullopt;
}

char32_t take_character(std::string_view& text) {
    const auto lead = static_cast<unsigned char>(text.front());
    const int length = std::max(std::countl_one(lead), 1);
    char32_t character = length == 1 ? lead : lead & (0x7F >> length);
    for (int i = 1; i < length; ++i) character = character << 6 | (text[i] & 0x3F);
    text.remove_prefix(length);
    return character;
}

void append_character(std::string& text, char32_t character) {
    const int trailing = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    text += static_cast<char>((trailing == 0 ? 0 : 0xFF80 >> trailing) | character >> (6 * trailing));
    for (int i = trailing; i-- > 0;) text += static_cast<char>(0x80 | (character >> (6 * i) & 0x3F));
}

std::string Utf8Stream::push(std::string_view bytes) {
    pending_ += bytes;
    std::string text;
    std::string_view rest = pending_;
    while (!rest.empty()) {
        const Character character = first_character(rest);
        if (character.state == Character::unfinished) break;
        text += character.state == Character::whole ? rest.substr(0, character.length) : replacement;
        rest.remove_prefix(character.length);
    }
    pending_.erase(0, pending_.size() - rest.size());
    return text;
}

std::string Utf8Stream::finish() { return std::exchange(pending_, {}).empty() ? "" : std::string(replacement); }

}  // namespace quern::programs
