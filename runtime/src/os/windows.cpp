// os.hpp for Windows.
#ifdef _WIN32

#include <windows.h>

#include <algorithm>
#include <memory>

#include "runtime/src/os/os.hpp"
#include "runtime/src/os/windows_error.hpp"

namespace quern::detail {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

HANDLE as_handle(std::intptr_t number) { return reinterpret_cast<HANDLE>(number); }
std::uint64_t from_halves(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

}  // namespace

std::optional<std::string> environment(const char* name) {
    const std::filesystem::path wide_name(name);
    // No value is longer.
    std::wstring value(32768, L'\0');
    value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size())));
    if (value.empty()) return {};
    return utf8_of(value);
}

std::filesystem::path user_cache_directory() { return path_of_utf8(environment("LOCALAPPDATA").value_or("")); }

bool can_load_library(const char* name) {
    // These flags leave out the working folder, which may hold a stranger's files.
    HMODULE library = LoadLibraryExW(path_of_utf8(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (library != nullptr) FreeLibrary(library);
    return library != nullptr;
}

// Windows gives large pages only when memory is allocated, which here is the driver's work.
void advise_huge_pages(void* /*start*/, std::size_t /*bytes*/) {}

ReadableFile::ReadableFile(const std::filesystem::path& path) : name_(utf8_of(path)) {
    constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // Without this flag, threads would read in turns.
    HANDLE file =
        CreateFileW(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING, FILE_FLAG_OVERLAPPED, nullptr);
    if (file == INVALID_HANDLE_VALUE) {
        std::error_code error = last_error(), ignored;
        if (std::filesystem::is_directory(path, ignored)) error = std::make_error_code(std::errc::is_a_directory);
        refuse(error.message());
    }
    handle_ = reinterpret_cast<std::intptr_t>(file);
    opened_ = stamp();
}

ReadableFile::~ReadableFile() { CloseHandle(as_handle(handle_)); }

ReadableFile::Stamp ReadableFile::stamp() const {
    BY_HANDLE_FILE_INFORMATION about{};
    if (GetFileInformationByHandle(as_handle(handle_), &about) == 0) refuse(last_error().message());
    return {from_halves(about.nFileSizeHigh, about.nFileSizeLow),
            from_halves(about.ftLastWriteTime.dwHighDateTime, about.ftLastWriteTime.dwLowDateTime)};
}

std::size_t ReadableFile::read_some(std::uint64_t offset, std::span<std::byte> bytes) const {
    const Handle done(CreateEventW(nullptr, TRUE, FALSE, nullptr), CloseHandle);
    if (!done) refuse(last_error().message());
    OVERLAPPED request{};
    request.Offset = static_cast<DWORD>(offset);
    request.OffsetHigh = static_cast<DWORD>(offset >> 32);
    request.hEvent = done.get();
    // Some file systems refuse much larger reads.
    auto count = static_cast<DWORD>(std::min<std::size_t>(bytes.size(), 1 << 24));
    const bool began =
        ReadFile(as_handle(handle_), bytes.data(), count, nullptr, &request) != 0 || GetLastError() == ERROR_IO_PENDING;
    if (began && GetOverlappedResult(as_handle(handle_), &request, &count, TRUE) != 0) return count;
    if (GetLastError() != ERROR_HANDLE_EOF) refuse(last_error().message());
    return 0;
}

MappedFile::MappedFile(const ReadableFile& file) {
    const std::size_t size = file.opened_.size;
    if (size == 0) return;
    const Handle mapping(CreateFileMappingW(as_handle(file.handle_), nullptr, PAGE_READONLY, 0, 0, nullptr),
                         CloseHandle);
    void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
    if (address == nullptr) file.refuse(last_error().message());
    bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

}  // namespace quern::detail

#endif
