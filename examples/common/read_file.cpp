#include "common/read_file.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <memory>
#include <quern/error.hpp>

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
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_file(path, "rb"), std::fclose);
    if (!file) throw failure();
    std::string text;
    std::error_code is_a_pipe;
    if (const std::size_t size = std::filesystem::file_size(path, is_a_pipe); !is_a_pipe) {
        check_limit(path, size, most_bytes, "bytes");
        text.reserve(size);
    }
    std::array<char, 1 << 16> chunk{};
    while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
        check_limit(path, text.size() + count, most_bytes, "bytes");
        text.append(chunk.data(), count);
    }
    if (std::ferror(file.get()) != 0) throw failure();
    return text;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\n\v\f\r";
    const std::size_t first = text.find_first_not_of(spaces);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

std::vector<std::string_view> items_of(std::string_view list) {
    std::vector<std::string_view> items;
    for (std::size_t at = 0; at <= list.size();) {
        const std::string_view item = list.substr(at, list.find(',', at) - at);
        items.push_back(trim(item));
        at += item.size() + 1;
    }
    return items;
}

}  // namespace quern::programs
