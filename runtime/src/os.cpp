// The part of os.hpp that is the same on every system. The rest is in os/.
#include "runtime/src/os.hpp"

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>

#include "runtime/src/fail.hpp"

namespace quern::detail {
namespace {

std::error_code write_in_place(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write) {
    errno = EIO;
    std::ofstream file(path, std::ios::binary);
    if (file) write(file);
    file.close();
    return file ? std::error_code{} : std::error_code(errno, std::generic_category());
}

}  // namespace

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
    const auto expect_no = [&](const std::error_code& error) {
        if (error) fail<FileError>("cannot write {}: {}", utf8_of(path), error.message());
    };
    std::error_code is_new;
    const auto status = std::filesystem::status(path, is_new);
    // Renaming would replace a pipe or a device, such as /dev/stdout, with a file.
    if (!is_new && !std::filesystem::is_regular_file(status)) return expect_no(write_in_place(path, write));
    // It would also replace a link, and not the file behind it.
    auto target = std::filesystem::canonical(path, is_new);
    if (is_new) target = path;

    auto temporary = target;
    std::random_device random;
    temporary += fmt::format(".{:08x}{:08x}.tmp", random(), random());
    try {
        expect_no(write_in_place(temporary, write));
        if (flush == Flush::to_disk) expect_no(flush_to_disk(temporary));
        expect_no(rename_over(temporary, target));
    } catch (...) {
        std::error_code ignored;
        std::filesystem::remove(temporary, ignored);
        throw;
    }
}

}  // namespace quern::detail
