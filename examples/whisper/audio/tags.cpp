#include "whisper/audio/tags.hpp"

#include <algorithm>
#include <charconv>

namespace quern::whisper {
namespace {

constexpr std::int64_t id3v1_bytes = 128, id3v2_header_bytes = 10, ape_header_bytes = 32;

std::int64_t id3v2_length(std::string_view header) {
    if (header[3] < 2 || header[3] > 4) return 0;
    std::int64_t length = 0;
    for (const char digit : header.substr(6, 4)) {
        if ((digit & 0x80) != 0) return 0;
        length = length << 7 | digit;
    }
    const bool has_footer = (header[5] & 0x10) != 0;
    return length + id3v2_header_bytes * (has_footer ? 2 : 1);
}

/// An APE tag's footer, and its header if it has one, hold the same.
std::int64_t ape_length(std::string_view footer) {
    const bool has_header = (footer[23] & 0x80) != 0;
    return stored_length(footer.substr(12, 4), std::endian::little) + (has_header ? ape_header_bytes : 0);
}

/// The length of the tag that `bytes` end with, or 0.
std::int64_t last_tag_length(std::string_view bytes) {
    const auto last = [&](std::size_t count) { return count > bytes.size() ? "" : bytes.substr(bytes.size() - count); };
    if (last(ape_header_bytes).starts_with("APETAGEX")) return ape_length(last(ape_header_bytes));
    if (const std::string_view footer = last(15); footer.ends_with("LYRICS200")) {
        std::uint32_t length = 0;
        std::from_chars(&footer[0], &footer[6], length);
        return length + std::ssize(footer);
    }
    return last(id3v1_bytes).starts_with("TAG") ? id3v1_bytes : 0;
}

}  // namespace

std::int64_t tag_length(std::string_view bytes) {
    if (bytes.starts_with("TAG")) return id3v1_bytes;
    if (bytes.starts_with("ID3") && std::ssize(bytes) >= id3v2_header_bytes) return id3v2_length(bytes);
    if (bytes.starts_with("APETAGEX") && std::ssize(bytes) >= ape_header_bytes) return ape_length(bytes);
    return 0;
}

std::int64_t skip_tags(FileBytes& file, std::int64_t offset) {
    while (const std::int64_t length = tag_length(file.read(offset, tag_header_bytes))) offset += length;
    return offset;
}

std::int64_t start_of_last_tags(FileBytes& file, std::int64_t earliest) {
    for (std::int64_t end = file.size();;) {
        const std::int64_t count = std::clamp<std::int64_t>(end - earliest, 0, id3v1_bytes);
        const std::int64_t length = last_tag_length(file.read(end - count, count));
        if (length == 0 || length > end - earliest) return end;
        end -= length;
    }
}

}  // namespace quern::whisper
