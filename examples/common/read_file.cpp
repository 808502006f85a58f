#include "common/read_file.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <quern/error.hpp>

#include "common/command_files.hpp"
#include "common/os.hpp"

namespace quern::programs {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF", little_endian_mark = "\xFF\xFE", big_endian_mark = "\xFE\xFF";

/// `bytes` begin with their mark. None if a unit or half of a pair is missing.
std::optional<std::string> from_utf16(std::string bytes) try {
    if (bytes.size() % 2 != 0) return std::nullopt;
    const std::size_t high = bytes.starts_with(little_endian_mark) ? 1 : 0;
    std::u16string units(bytes.size() / 2, 0);
    for (std::size_t i = 0; i < units.size(); ++i)
        units[i] = std::uint8_t(bytes[2 * i + high]) << 8 | std::uint8_t(bytes[2 * i + 1 - high]);
    // So that the text is never held three times.
    std::string().swap(bytes);
    bytes.reserve(3 * units.size());
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(bytes));
    return bytes;
} catch (const utf8::invalid_utf16&) {
    return std::nullopt;
}

/// In place, since the text may be large.
void end_lines_with_feeds(std::string& text) {
    std::size_t kept = std::min(text.find('\r'), text.size());
    for (std::size_t at = kept; at < text.size(); ++at)
        if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
    text.resize(kept);
}

}  // namespace

void check_limit(const std::filesystem::path& path, std::size_t count, std::size_t limit, std::string_view things) {
    if (count > limit)
        throw FileError(
            fmt::format("{}: it has more than {} {}, which is Quern's limit", path.string(), limit, things));
}

std::string read_file(const std::filesystem::path& path, std::size_t most_bytes) {
    const auto failure = [&] {
        return FileError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
    };
    const bool is_standard_input = path == standard_stream;
    const OpenFile opened = is_standard_input ? nullptr : open_file(path, "rb");
    std::FILE* file = is_standard_input ? binary_standard_input() : opened.get();
    if (file == nullptr) throw failure();
    std::string text;
    std::error_code is_a_pipe;
    if (const std::size_t size = std::filesystem::file_size(path, is_a_pipe); opened && !is_a_pipe) {
        check_limit(path, size, most_bytes, "bytes");
        text.reserve(size);
    }
    std::array<char, 1 << 16> chunk{};
    // On a terminal, reading on after the end would wait for a second Ctrl-D.
    while (std::feof(file) == 0 && std::ferror(file) == 0) {
        const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file);
        check_limit(path, text.size() + count, most_bytes, "bytes");
        text.append(chunk.data(), count);
    }
    if (std::ferror(file) != 0) throw failure();
    return text;
}

std::string read_text(const std::filesystem::path& path, std::size_t most_bytes) {
    const auto refusal = [&](std::string_view cause) {
        return FileError(fmt::format("{}: {}; save it as UTF-8 text", path.string(), cause));
    };
    std::string text = read_file(path, most_bytes);
    if (text.starts_with("\x1F\x8B") || text.starts_with("PK\x03\x04")) throw refusal("it is compressed");
    if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) throw refusal("it is UTF-32");
    if (text.starts_with(little_endian_mark) || text.starts_with(big_endian_mark)) {
        check_limit(path, text.size(), most_bytes / 2, "bytes of UTF-16");
        auto converted = from_utf16(std::move(text));
        if (!converted) throw refusal("it is not text, or is damaged UTF-16");
        text = *std::move(converted);
    }
    const bool is_marked = text.starts_with(utf8_mark);
    // Without its mark, UTF-16 of Latin letters is valid UTF-8 in which every other character is zero.
    if (text.find('\0') != std::string::npos)
        throw refusal(is_marked ? "it has zero bytes"
                                : "it has zero bytes, and may be UTF-16 without a byte order mark");
    if (const std::size_t offset = utf8::find_invalid(text); offset != std::string::npos) {
        const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, offset), '\n');
        throw refusal(fmt::format("line {} is not UTF-8, and may be in a code page such as Windows-1252", line));
    }
    if (is_marked) text.erase(0, utf8_mark.size());
    end_lines_with_feeds(text);
    return text;
}

}  // namespace quern::programs
