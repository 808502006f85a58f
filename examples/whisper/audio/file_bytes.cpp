#include "whisper/audio/file_bytes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <limits>
#include <quern/error.hpp>

#include "common/command_files.hpp"

namespace quern::whisper {

FileBytes::FileBytes(const std::string& path) : name_(path == programs::standard_stream ? "standard input" : path) {
    if (path != programs::standard_stream) {
        file_ = programs::open_file(path, "rb");
        if (!file_) fail(errno == ENOENT ? "there is no such file" : std::strerror(errno));
        if (std::filesystem::is_regular_file(path)) {
            size_ = static_cast<std::int64_t>(std::filesystem::file_size(path));
            return;
        }
        named_pipe_ = std::move(file_);
    }
    pipe_ = named_pipe_ ? named_pipe_.get() : stdin;
    file_.reset(std::tmpfile());
    if (!file_) fail(fmt::format("it cannot be kept in a temporary file: {}", std::strerror(errno)));
}

void FileBytes::spool_until(std::int64_t offset) {
    while (pipe_ != nullptr && size_ < offset) {
        std::array<char, 1 << 16> block;
        const std::size_t count = std::fread(block.data(), 1, block.size(), pipe_);
        if (std::ferror(pipe_) != 0) fail(std::strerror(errno));
        if (!programs::seek_to(file_.get(), size_) || std::fwrite(block.data(), 1, count, file_.get()) != count ||
            std::fflush(file_.get()) != 0)
            fail(fmt::format("it cannot be kept in a temporary file: {}", std::strerror(errno)));
        size_ += static_cast<std::int64_t>(count);
        if (count < block.size()) pipe_ = nullptr;
    }
}

std::string FileBytes::read(std::int64_t offset, std::int64_t count) {
    spool_until(offset + count);
    if (offset >= size_) return {};
    std::string bytes(std::min(count, size_ - offset), '\0');
    if (!programs::seek_to(file_.get(), offset) ||
        std::fread(bytes.data(), 1, bytes.size(), file_.get()) < bytes.size())
        fail(std::feof(file_.get()) != 0 ? "it has shrunk since it was opened" : std::strerror(errno));
    return bytes;
}

std::int64_t FileBytes::size() {
    spool_until(std::numeric_limits<std::int64_t>::max());
    return size_;
}

void FileBytes::fail(std::string_view problem) const { throw FileError(fmt::format("{}: {}", name_, problem)); }

void FileBytes::fail_midway(std::string_view problem) const {
    fail(fmt::format("it cannot be read to its end: {}. To use what is left of it: ffmpeg -i FILE rest.wav", problem));
}

std::int64_t stored_length(std::string_view bytes, std::endian order) {
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
        number = number << 8 | static_cast<unsigned char>(bytes[order == std::endian::big ? i : bytes.size() - 1 - i]);
    return static_cast<std::int64_t>(std::min(number, std::uint64_t{1} << 60));
}

std::string length_to_store(std::int64_t length, int width, std::endian order) {
    std::string bytes(width, '\xFF');
    if (width < 8 && length >> 8 * width != 0) return bytes;
    for (int i = 0; i < width; ++i)
        bytes[order == std::endian::big ? width - 1 - i : i] = static_cast<char>(length >> 8 * i);
    return bytes;
}

}  // namespace quern::whisper
