// os.hpp for Linux, Android and other POSIX systems.
#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "runtime/src/os/os.hpp"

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

ReadableFile::ReadableFile(const std::filesystem::path& path) : name_(utf8_of(path)) {
    // Only a regular file has a size. Opening a pipe would wait for its writer.
    std::error_code error;
    std::ignore = std::filesystem::file_size(path, error);
    if (error) refuse(error.message());
    handle_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (handle_ < 0) refuse(last_error().message());
    opened_ = stamp();
}

ReadableFile::~ReadableFile() { close(static_cast<int>(handle_)); }

ReadableFile::Stamp ReadableFile::stamp() const {
    struct stat status{};
    if (fstat(static_cast<int>(handle_), &status) != 0) refuse(last_error().message());
    return {static_cast<std::uint64_t>(status.st_size),
            static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::size_t ReadableFile::read_some(std::uint64_t offset, std::span<std::byte> bytes) const {
    for (;;) {
        const ssize_t count = pread(static_cast<int>(handle_), bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count >= 0) return count;
        if (errno != EINTR) refuse(last_error().message());
    }
}

MappedFile::MappedFile(const ReadableFile& file) {
    const std::size_t size = file.opened_.size;
    if (size == 0) return;
    void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, static_cast<int>(file.handle_), 0);
    if (address == MAP_FAILED) file.refuse(last_error().message());
    bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace quern::detail

#endif
