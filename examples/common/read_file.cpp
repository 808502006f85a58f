#include "common/read_file.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <quern/error.hpp>

#include "common/command_files.hpp"
#include "common/os.hpp"

namespace quern::programs {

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

}  // namespace quern::programs
