#include "graph/src/files/sections.hpp"

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>

#include "graph/src/files/format.hpp"
#include "runtime/src/base/checksum.hpp"
#include "runtime/src/files/limits.hpp"
#include "runtime/src/formats/format.hpp"

namespace quern::detail {
namespace {

/// Whether the `size` bytes from `offset` match the checksum that follows them.
bool is_intact(const FileBytes::Read& read, std::uint64_t offset, std::uint64_t size) {
    constexpr std::uint64_t piece_bytes = 1 << 17;
    Checksum checksum = 0, stored = 0;
    std::vector<std::byte> piece;
    for (std::uint64_t done = 0; done < size; done += piece.size()) {
        piece.resize(std::min(size - done, piece_bytes));
        read(offset + done, piece);
        checksum = crc32_of(piece, checksum);
    }
    read(offset + size, std::as_writable_bytes(std::span(&stored, 1)));
    return checksum == stored;
}

}  // namespace

bool starts_as_graph(Bytes file) {
    return !file.empty() && graph_file_magic.starts_with(as_text(file).substr(0, graph_file_magic.size()));
}

GraphSections sections_of(Bytes file) {
    if (!starts_as_graph(file))
        throw FileError(file.empty()                            ? "it is empty"
                        : is_gguf(file) || is_safetensors(file) ? "it is a weight file, not a graph file"
                                                                : "it is not a graph file");
    const std::uint64_t length = file.size();
    if (length < description_start) fail<FileError>("it is cut off after {} bytes", length);
    const auto head = load_unaligned<GraphFileHead>(&file[graph_file_magic.size()]);
    if (head.version > graph_file_version)
        fail<FileError>("it is a graph file of version {}, and this Quern reads up to version {}; use a newer Quern",
                        head.version, graph_file_version);
    if (head.version == 0) throw FileError("it is corrupt: no graph file has version 0");

    if (head.description_bytes > length - description_start)
        fail<FileError>("it is cut off or corrupt: its description takes {} bytes, but {} remain",
                        head.description_bytes, length - description_start);
    limits::check(head.description_bytes, limits::json_bytes, "bytes in its description");
    const std::int64_t description_end = description_start + static_cast<std::int64_t>(head.description_bytes);
    const std::uint64_t data_start = part_bytes(description_end);
    if (data_start > length || head.data_bytes != length - data_start)
        fail<FileError>("it is cut off or corrupt: its data take {} bytes from offset {}, but the file ends at {}",
                        head.data_bytes, data_start, length);
    if (crc32_of(file.first(description_end)) != load_unaligned<Checksum>(&file[description_end]))
        throw FileError("it is corrupt: its description does not match its checksum");
    return {head.version, file.subspan(description_start, head.description_bytes), file.subspan(data_start)};
}

Weight checked_weight(StoredTensor tensor, const std::string& path, const FileBytes& file) {
    struct Verdict {
        std::mutex mutex;
        std::optional<bool> intact;
    };
    tensor.data = tensor.data.first(tensor.data.size() - sizeof(Checksum));
    const Weight unchecked = lazy_weight(tensor, tensor.type.value(), file);
    const auto check = std::bind_front(is_intact, file.read, file.offset_of(tensor.data), tensor.data.size());
    const auto read = [=, verdict = std::make_shared<Verdict>()](std::int64_t first_row, std::span<std::byte> bytes) {
        if (const std::scoped_lock lock(verdict->mutex); !verdict->intact) verdict->intact = check();
        if (verdict->intact != true)
            fail<FileError>("{}: it is corrupt: tensor {} does not match its checksum", path,
                            in_quotes(unchecked.name()));
        unchecked.read_rows(first_row, bytes);
    };
    return Weight::from_rows(tensor.name, unchecked.type(), tensor.shape, read);
}

}  // namespace quern::detail
