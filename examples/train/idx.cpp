// IDX: two zero bytes, a type, the number of axes, each size in 32 bits with its highest byte first, then the values.
#include "train/idx.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>
#include <quern/error.hpp>
#include <span>

namespace quern::train {
namespace {

/// zlib passes a file that is not gzipped through as it is.
class UnzippedFile {
public:
    explicit UnzippedFile(const std::filesystem::path& path)
        : name_(path.string()), file_(gzopen(path.c_str(), "rb"), gzclose) {
        if (!file_) refuse(std::strerror(errno));
        std::error_code is_a_pipe;
        if (const std::uint64_t size = std::filesystem::file_size(path, is_a_pipe); !is_a_pipe) stored_bytes_ = size;
    }

    /// Memory is taken as the bytes arrive, so a header that lies costs nothing.
    std::vector<std::uint8_t> read_up_to(std::size_t count) {
        constexpr std::size_t piece = 1 << 22;
        std::vector<std::uint8_t> bytes;
        while (bytes.size() < count && gzeof(file_.get()) == 0) {
            const std::size_t start = bytes.size();
            bytes.resize(std::min(count, start + piece));
            const int got = gzread(file_.get(), &bytes[start], static_cast<unsigned>(bytes.size() - start));
            int status = Z_OK;
            gzerror(file_.get(), &status);
            if (status != Z_OK)
                refuse(status == Z_ERRNO ? std::strerror(errno) : "its gzip data is cut off or corrupt");
            bytes.resize(start + got);
        }
        return bytes;
    }

    std::vector<std::uint8_t> read(std::size_t count, std::string_view what) {
        const auto expect = [&](std::uint64_t remaining) {
            if (remaining < count)
                refuse(fmt::format("it is cut off: its {} take {} bytes, but {} remain", what, count, remaining));
        };
        constexpr std::uint64_t best_gzip_ratio = 1032;
        if (stored_bytes_ && gzdirect(file_.get()) != 0) expect(*stored_bytes_ - gztell(file_.get()));
        if (stored_bytes_ && count / best_gzip_ratio > *stored_bytes_)
            refuse(
                fmt::format("it is cut off: its {} take {} bytes, which {} cannot hold", what, count, *stored_bytes_));
        std::vector<std::uint8_t> bytes = read_up_to(count);
        expect(bytes.size());
        return bytes;
    }

    [[noreturn]] void refuse(std::string_view reason) const {
        throw FileError(fmt::format("cannot read {}: {}", name_, reason));
    }

private:
    std::string name_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
    std::optional<std::uint64_t> stored_bytes_;
};

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, int rank) {
    constexpr std::uint8_t unsigned_bytes = 8;
    constexpr std::int64_t most_values = INT32_MAX;
    UnzippedFile file(path);
    const auto magic = file.read_up_to(4);
    if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0) file.refuse("it is not an IDX file");
    if (magic[2] != unsigned_bytes)
        file.refuse(fmt::format("its values have the type {:#04x}, not 0x08 for unsigned bytes", magic[2]));
    if (magic[3] != rank) file.refuse(fmt::format("it has {} axes, not {}", magic[3], rank));

    IdxArray array;
    std::int64_t count = 1;
    const auto sizes = file.read(4 * static_cast<std::size_t>(rank), "sizes");
    for (std::size_t at = 0; at < sizes.size(); at += 4) {
        std::int64_t size = 0;
        for (const std::uint8_t byte : std::span(sizes).subspan(at, 4)) size = size << 8 | byte;
        if (size == 0) file.refuse(fmt::format("its axis {} is empty", array.shape.size()));
        if (size > most_values / count)
            file.refuse(fmt::format("it has more than {} values, which is Quern's limit", most_values));
        count *= array.shape.emplace_back(size);
    }
    array.values = file.read(count, "values");
    // Only at the end does zlib compare the checksum.
    if (!file.read_up_to(1).empty()) file.refuse(fmt::format("it goes on after its {} values", count));
    return array;
}

}  // namespace quern::train
