// os.hpp for Windows.
#ifdef _WIN32

#include <windows.h>

#include <memory>

#include "runtime/src/fail.hpp"
#include "runtime/src/os.hpp"
#include "runtime/src/os/windows_error.hpp"

namespace quern::detail {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

/// Null on failure. As on other systems, the file can be renamed and removed while it is open.
Handle open_to_read(const std::filesystem::path& path) {
    constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file =
        CreateFileW(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
    return {file == INVALID_HANDLE_VALUE ? nullptr : file, CloseHandle};
}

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

MappedFile::MappedFile(const std::filesystem::path& path) {
    const auto require = [&](bool holds) {
        if (holds) return;
        std::error_code error = last_error(), ignored;
        if (std::filesystem::is_directory(path, ignored)) error = std::make_error_code(std::errc::is_a_directory);
        fail<FileError>("cannot read {}: {}", utf8_of(path), error.message());
    };
    const Handle file = open_to_read(path);
    LARGE_INTEGER size{};
    require(file && GetFileSizeEx(file.get(), &size) != 0);
    if (size.QuadPart == 0) return;
    const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
    void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
    require(address != nullptr);
    bytes_ = {static_cast<std::byte*>(address), static_cast<std::size_t>(size.QuadPart)};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

void MappedFile::release(std::span<const std::byte> part) const {
    // Unlocking pages that are not locked takes them out of the working set.
    VirtualUnlock(bytes_.data() + (part.data() - bytes_.data()), part.size());
}

}  // namespace quern::detail

#endif
