// os.hpp for Linux, Android and other POSIX systems.
#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "runtime/src/fail.hpp"
#include "runtime/src/os.hpp"

namespace quern::detail {
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

}  // namespace

std::optional<std::string> environment(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') return {};
    return value;
}

std::filesystem::path user_cache_directory() {
    if (const auto cache = environment("XDG_CACHE_HOME")) return *cache;
    if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".cache";
    return {};
}

bool can_load_library(const char* name) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (library != nullptr) dlclose(library);
    return library != nullptr;
}

void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    if (std::align(huge_page_bytes, huge_page_bytes, start, bytes) != nullptr)
        madvise(start, bytes / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
#endif
}

MappedFile::MappedFile(const std::filesystem::path& path) {
    std::error_code error;
    const std::size_t size = std::filesystem::file_size(path, error);
    if (!error && size > 0) {
        const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
        void* address = file < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
        if (address == MAP_FAILED)
            error = last_error();
        else
            bytes_ = {static_cast<std::byte*>(address), size};
        if (file >= 0) close(file);
    }
    if (error) fail<FileError>("cannot read {}: {}", utf8_of(path), error.message());
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> part) const {
    // A fault maps its neighbours too, so the range is widened to take those back.
    constexpr std::size_t margin = 1 << 16;
    const std::size_t offset = part.data() - bytes_.data();
    // Linux may map up to a huge page, with parts that were released before. A part that leaves one sweeps it again.
    const bool leaves_huge_page = offset / huge_page_bytes != (offset + part.size()) / huge_page_bytes;
    const std::size_t back = leaves_huge_page ? huge_page_bytes : margin;
    const std::size_t begin = (offset - std::min(offset, back)) / back * back;
    madvise(bytes_.data() + begin, std::min(bytes_.size(), offset + part.size() + margin) - begin, MADV_DONTNEED);
}

}  // namespace quern::detail

#endif
