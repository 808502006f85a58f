#include "common/text_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <quern/error.hpp>

#include "common/read_file.hpp"
#include "common/utf8.hpp"

namespace quern::programs {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Without a mark, UTF-16 shows by the zeros of its Latin characters, which all fall on one side.
std::optional<std::endian> utf16_order(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE")) return std::endian::little;
    if (bytes.starts_with("\xFE\xFF")) return std::endian::big;
    std::array<std::size_t, 2> zeros{};
    for (std::size_t i = 0; i < bytes.size(); ++i) zeros[i % 2] += bytes[i] == 0 ? 1 : 0;
    if (zeros[1] > 8 * zeros[0]) return std::endian::little;
    if (zeros[0] > 8 * zeros[1]) return std::endian::big;
    return std::nullopt;
}

std::optional<std::string> from_utf16(std::string_view bytes, std::endian order) {
    if (bytes.size() % 2 != 0) return std::nullopt;
    const auto unit_at = [&](std::size_t at) -> char32_t {
        if (at == bytes.size()) return 0;
        const auto first = static_cast<unsigned char>(bytes[at]), second = static_cast<unsigned char>(bytes[at + 1]);
        return order == std::endian::little ? second << 8 | first : first << 8 | second;
    };
    std::string text;
    text.reserve(bytes.size() / 2 * 3);
    for (std::size_t at = 0; at < bytes.size(); at += 2) {
        char32_t character = unit_at(at);
        if (character >= 0xD800 && character < 0xE000) {
            const char32_t low = unit_at(at += 2);
            if (character >= 0xDC00 || low < 0xDC00 || low >= 0xE000) return std::nullopt;
            character = 0x10000 + ((character - 0xD800) << 10) + (low - 0xDC00);
        }
        append_character(text, character);
    }
    return text;
}

/// In place, since the text may be large.
void end_lines_with_feeds(std::string& text) {
    std::size_t kept = std::min(text.find('\r'), text.size());
    for (std::size_t at = kept; at < text.size(); ++at)
        if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
    text.resize(kept);
}

}  // namespace

std::string read_text(const std::filesystem::path& path, std::size_t most_bytes) {
    const auto refusal = [&](std::string_view cause) {
        return FileError(fmt::format("{}: {}; save it as UTF-8 text", path.string(), cause));
    };
    std::string text = read_file(path, most_bytes);
    if (text.starts_with("\x1F\x8B") || text.starts_with("PK\x03\x04")) throw refusal("it is compressed");
    if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) throw refusal("it is UTF-32");
    const bool has_zeros = text.find('\0') != std::string::npos;
    if (const auto order = utf16_order(std::string_view(text).substr(0, has_zeros ? text.size() : 2))) {
        check_limit(path, text.size(), most_bytes / 2, "bytes of UTF-16");
        auto converted = from_utf16(text, *order);
        if (!converted) throw refusal("it is not text, or is damaged UTF-16");
        text = *std::move(converted);
    }
    if (text.find('\0') != std::string::npos) throw refusal("it has zero bytes");
    if (const auto offset = find_invalid_utf8(text)) {
        const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, *offset), '\n');
        throw refusal(fmt::format("line {} is not UTF-8, and may be in a code page such as Windows-1252", line));
    }
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    end_lines_with_feeds(text);
    return text;
}

}  // namespace quern::programs
