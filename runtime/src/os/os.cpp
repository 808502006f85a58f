// The part of os.hpp that is the same on every system.
#include "runtime/src/os/os.hpp"

#include <fstream>
#include <sstream>

#include "runtime/src/base/fail.hpp"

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
    AtomicFile file(path);
    file.write(content);
    file.commit(flush);
}

void ReadableFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
        const std::size_t count = read_some(offset, bytes);
        if (count == 0) break;
        offset += count;
        bytes = bytes.subspan(count);
    }
    // Last, since a writer sets the time before it changes any byte.
    if (!bytes.empty() || stamp() != opened_) refuse("it has been changed since it was opened");
}

void ReadableFile::refuse(std::string_view reason) const { fail<FileError>("cannot read {}: {}", name_, reason); }

}  // namespace quern::detail
