#include "whisper/audio/part.hpp"

#include <fmt/core.h>

#include "whisper/audio/tags.hpp"

#include <algorithm>

namespace quern::whisper {
namespace {

/// An Ogg chain's next link starts with the first pages of new streams (RFC 3533).
std::int64_t end_of_ogg_link(FileBytes& file, const Part& rest) {
    constexpr std::int64_t fixed_bytes = 27, most_segments = 255;
    constexpr char first_page = 2, last_page = 4;
    char flags = first_page;
    for (std::int64_t at = rest.begin; at < rest.end;) {
        const std::string page = file.read(at, fixed_bytes + most_segments);
        if (std::ssize(page) < fixed_bytes || !page.starts_with("OggS")) {
            if ((flags & last_page) != 0) return at;
            file.fail_midway(fmt::format("it is damaged at byte {}", at));
        }
        if ((page[5] & first_page) != 0 && (flags & first_page) == 0) return at;
        flags = page[5];
        const auto segments = static_cast<unsigned char>(page[fixed_bytes - 1]);
        at += fixed_bytes + segments;
        for (const char length : page.substr(fixed_bytes, segments)) at += static_cast<unsigned char>(length);
        if (at > rest.end) file.fail_midway("its last page is cut short");
    }
    return rest.end;
}

/// An MP4 file is a run of boxes, of which only the first gives the file's type.
std::int64_t end_of_movie(FileBytes& file, const Part& rest) {
    constexpr std::int64_t header_bytes = 8, long_header_bytes = 16;
    bool has_index = false;
    for (std::int64_t at = rest.begin; at + long_header_bytes <= rest.end;) {
        const std::string box = file.read(at, long_header_bytes), type = box.substr(4, 4);
        if (type == "ftyp" && has_index) return at;
        has_index |= type == "moov";
        std::int64_t length = stored_length(box.substr(0, 4), std::endian::big);
        if (length == 1) length = stored_length(box.substr(header_bytes), std::endian::big);
        if (length < header_bytes) break;
        at += length;
    }
    return rest.end;
}

/// FLAC's decoder would take another file's header, or zeros after the last frame, for a damaged frame.
std::int64_t end_of_flac(FileBytes& file, const Part& rest) {
    using namespace std::string_view_literals;
    constexpr std::int64_t block_bytes = 1 << 16, signature_bytes = 8, spared_zeros = 8;
    std::int64_t end = rest.begin;
    for (std::int64_t at = rest.begin + 1; at < rest.end; at += block_bytes) {
        std::string block = file.read(at, std::min(block_bytes + signature_bytes, rest.end - at));
        const std::size_t another = std::min(block.find("fLaC\0\0\0\x22"sv), block.find("fLaC\x80\0\0\x22"sv));
        if (another != std::string::npos) return at + static_cast<std::int64_t>(another);
        block.erase(block.find_last_not_of('\0') + 1);
        if (!block.empty()) end = at + std::ssize(block);
    }
    // The last frame's own last bytes may be zeros.
    return std::min(end + spared_zeros, rest.end);
}

}  // namespace

Part Part::find(FileBytes& file, std::int64_t begin, std::string_view demuxer) {
    Part part{.begin = begin, .end = start_of_last_tags(file, begin), .next = file.size()};
    if (demuxer == "ogg")
        part.stop_at(end_of_ogg_link(file, part));
    else if (demuxer == "flac")
        part.stop_at(end_of_flac(file, part));
    else if (demuxer.starts_with("mov,"))
        part.stop_at(end_of_movie(file, part));
    else
        fit_to_chunks(file, part);
    return part;
}

std::string Part::read(FileBytes& file, std::int64_t offset, std::int64_t count) const {
    if (offset >= size()) return {};
    std::string bytes = file.read(begin + offset, std::min(count, size() - offset));
    for (const auto& [place, correction] : corrections) {
        std::int64_t at = place - begin - offset;
        for (const char byte : correction) {
            if (at >= 0 && at < std::ssize(bytes)) bytes[at] = byte;
            ++at;
        }
    }
    return bytes;
}

}  // namespace quern::whisper
