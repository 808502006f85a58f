// The part of os.hpp that is the same on every system. The rest is in os/.
#include "runtime/src/os.hpp"

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>

#include "runtime/src/fail.hpp"

namespace quern::detail {

std::string utf8_of(const std::filesystem::path& path) {
    const std::u8string text = path.u8string();
    return {text.begin(), text.end()};
}

std::filesystem::path path_of_utf8(std::string_view text) { return std::u8string(text.begin(), text.end()); }

std::optional<std::string> read_file(const std::filesystem::path& path) {
    const std::ifstream file(path, std::ios::binary);
    if (!file) return {};
    std::ostringstream content;
    content << file.rdbuf();
    return std::move(content).str();
}

void write_file(const std::filesystem::path& path, std::string_view content, Flush flush) {
    write_file(path, [&](std::ostream& file) { file << content; }, flush);
}

void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write, Flush flush) {
    auto temporary = path;
    std::random_device random;
    temporary += fmt::format(".{:08x}{:08x}.tmp", random(), random());
    try {
        errno = EIO;
        std::ofstream file(temporary, std::ios::binary);
        if (file) write(file);
        file.close();
        std::error_code error = file ? std::error_code{} : std::error_code(errno, std::generic_category());
        if (!error && flush == Flush::to_disk) error = flush_to_disk(temporary);
        if (!error) error = rename_over(temporary, path);
        if (error) fail<FileError>("cannot write {}: {}", utf8_of(path), error.message());
    } catch (...) {
        std::error_code ignored;
        std::filesystem::remove(temporary, ignored);
        throw;
    }
}

}  // namespace quern::detail
