// WAV and its kin keep their sound in one chunk, whose length a recorder can only fill in last. FFmpeg either believes
// that length or takes whatever follows for sound, so the true one is found here.
#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "whisper/audio/part.hpp"
#include "whisper/audio/tags.hpp"

namespace quern::whisper {
namespace {

/// A chunk is an id that starts with four letters, a length, and a body. So is the whole file, but for CAF.
struct ChunkLayout {
    std::string_view magic, sound_id = "data";
    std::endian order = std::endian::little;
    int first_chunk = 12, id_bytes = 4, length_bytes = 4, alignment = 2;
    bool file_is_chunk = true, length_counts_header = false;
    /// RF64 keeps the sound's length at this offset, in eight bytes.
    std::optional<int> long_length{};

    std::int64_t header_bytes() const { return id_bytes + length_bytes; }
    /// What a length counts besides the body.
    std::int64_t overhead() const { return length_counts_header ? header_bytes() : 0; }
    std::int64_t padded(std::int64_t length) const { return (length + alignment - 1) / alignment * alignment; }

    /// The length with its header of the chunk that `bytes` start with, or 0 if they cannot start one.
    std::int64_t chunk_length(std::string_view bytes) const {
        const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
        if (std::ssize(bytes) < header_bytes() || !std::ranges::all_of(bytes.substr(0, 4), is_printable)) return 0;
        const std::int64_t body = stored_length(bytes.substr(id_bytes, length_bytes), order) - overhead();
        return header_bytes() + std::max<std::int64_t>(body, 0);
    }
};

constexpr std::array chunk_layouts{ChunkLayout{.magic = "RIFF"},
                                   ChunkLayout{.magic = "RIFX", .order = std::endian::big},
                                   ChunkLayout{.magic = "RF64", .long_length = 28},
                                   ChunkLayout{.magic = "BW64", .long_length = 28},
                                   ChunkLayout{.magic = "riff",
                                               .first_chunk = 40,
                                               .id_bytes = 16,
                                               .length_bytes = 8,
                                               .alignment = 8,
                                               .length_counts_header = true},
                                   ChunkLayout{.magic = "FORM", .sound_id = "SSND", .order = std::endian::big},
                                   ChunkLayout{.magic = "caff",
                                               .order = std::endian::big,
                                               .first_chunk = 8,
                                               .length_bytes = 8,
                                               .alignment = 1,
                                               .file_is_chunk = false}};

class ChunkWalker {
public:
    ChunkWalker(FileBytes& file, const ChunkLayout& layout, const Part& rest)
        : file_(file), layout_(layout), begin_(rest.begin), end_(rest.end) {}

    std::optional<std::int64_t> sound_chunk() const {
        for (std::int64_t at = begin_ + layout_.first_chunk; at < end_;) {
            const std::string header = header_at(at);
            const std::int64_t length = layout_.chunk_length(header);
            if (length == 0) break;
            if (header.starts_with(layout_.sound_id)) return at;
            at += layout_.padded(length);
        }
        return {};
    }

    /// Where the recording ends, if only whole chunks follow `at` until there. Some writers leave out the padding.
    std::optional<std::int64_t> end_of_chunks(std::int64_t at) const {
        while (at <= end_) {
            const std::int64_t aligned = begin_ + layout_.padded(at - begin_);
            if (aligned >= end_) return end_;
            if (layout_.chunk_length(header_at(at)) == 0) at = aligned;
            const std::string header = header_at(at);
            if (starts_another(header)) return at;
            const std::int64_t length = layout_.chunk_length(header);
            if (length == 0) break;
            at += length;
        }
        return {};
    }

    /// Whether a chunk of tags starts there, be it whole or not.
    bool has_tags_at(std::int64_t at) const {
        const std::string id = file_.read(begin_ + layout_.padded(at - begin_), 4);
        return at < end_ && (id == "LIST" || id == "id3 " || id == "ID3 ");
    }

    /// The first place from `earliest` on after which there are only whole chunks and tags. Sound passes for a chunk
    /// that ends just there about once in 10^11 bytes.
    std::int64_t start_of_last_chunks(std::int64_t earliest) const {
        constexpr std::int64_t most_tag_bytes = 16 << 20;
        const std::int64_t from = std::max(earliest, end_ - most_tag_bytes), count = end_ - from;
        const std::string tail = file_.read(from, count);
        std::vector<bool> leads_to_end(count + 1);
        leads_to_end[count] = true;
        std::int64_t first = count;
        for (std::int64_t at = count; at-- > 0;) {
            const std::string_view bytes = std::string_view(tail).substr(at);
            const std::int64_t chunk = layout_.chunk_length(bytes);
            for (const std::int64_t length : {chunk, layout_.padded(chunk), tag_length(bytes)}) {
                if (length == 0 || length > count - at || !leads_to_end[at + length]) continue;
                leads_to_end[at] = true;
                first = at;
            }
        }
        return from + first;
    }

private:
    std::string header_at(std::int64_t at) const { return file_.read(at, std::min(tag_header_bytes, end_ - at)); }

    static bool starts_another(std::string_view bytes) {
        return tag_length(bytes) > 0 ||
               std::ranges::any_of(chunk_layouts, [&](const ChunkLayout& one) { return bytes.starts_with(one.magic); });
    }

    FileBytes& file_;
    const ChunkLayout& layout_;
    std::int64_t begin_, end_;
};

}  // namespace

void fit_to_chunks(FileBytes& file, Part& part) {
    const auto layout = std::ranges::find(chunk_layouts, file.read(part.begin, 4), &ChunkLayout::magic);
    if (layout == chunk_layouts.end()) return;
    const ChunkWalker walker(file, *layout, part);
    const std::optional<std::int64_t> chunk = walker.sound_chunk();
    if (!chunk) return;

    const std::int64_t sound = *chunk + layout->header_bytes();
    const std::int64_t length_at = layout->long_length ? part.begin + *layout->long_length : *chunk + layout->id_bytes;
    const int length_bytes = layout->long_length ? 8 : layout->length_bytes;
    const std::int64_t stated = stored_length(file.read(length_at, length_bytes), layout->order) - layout->overhead();
    const std::int64_t stated_end = sound + std::max<std::int64_t>(stated, 0);
    if (const std::optional<std::int64_t> end = walker.end_of_chunks(stated_end)) {
        part.stop_at(*end);
    } else {
        // A program that writes to a pipe states about 2 GiB, or more.
        part.seems_cut = stated_end > part.end && stated < 0x7E000000;
        part.end = walker.has_tags_at(stated_end) ? stated_end : walker.start_of_last_chunks(sound);
        part.corrections[length_at] =
            length_to_store(part.end - sound + layout->overhead(), length_bytes, layout->order);
    }
    if (layout->file_is_chunk)
        part.corrections[part.begin + layout->id_bytes] = length_to_store(
            part.size() - layout->header_bytes() + layout->overhead(), layout->length_bytes, layout->order);
}

}  // namespace quern::whisper
