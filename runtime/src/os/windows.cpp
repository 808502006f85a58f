// os.hpp for Windows.
#ifdef _WIN32

#include <windows.h>

#include <memory>

#include "runtime/src/fail.hpp"
#include "runtime/src/os.hpp"

namespace quern::detail {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

/// As an errno where there is one, since Windows's own messages are in the user's code page.
std::error_code last_error() {
    const std::error_condition error = std::system_category().default_error_condition(static_cast<int>(GetLastError()));
    return {error.value(), error.category()};
}

/// Null on failure. As on other systems, the file can be renamed and removed while it is open.
Handle open_existing(const std::filesystem::path& path, DWORD access, DWORD flags = FILE_ATTRIBUTE_NORMAL) {
    constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file = CreateFileW(path.c_str(), access, sharing, nullptr, OPEN_EXISTING, flags, nullptr);
    return {file == INVALID_HANDLE_VALUE ? nullptr : file, CloseHandle};
}

std::error_code move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
    return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) != 0 ? std::error_code{} : last_error();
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

std::error_code flush_to_disk(const std::filesystem::path& path) {
    const Handle file = open_existing(path, GENERIC_WRITE);
    return file && FlushFileBuffers(file.get()) != 0 ? std::error_code{} : last_error();
}

std::error_code rename_over(const std::filesystem::path& from, const std::filesystem::path& to) {
    const std::error_code refusal = move_file(from, to);
    if (std::error_code ignored; !refusal || !std::filesystem::is_regular_file(to, ignored)) return refusal;
    // A mapped file cannot be replaced, but it can be moved aside, and marked to go with its last mapping.
    auto aside = from;
    aside += ".old";
    if (move_file(to, aside)) return refusal;
    const std::error_code error = move_file(from, to);
    if (error)
        move_file(aside, to);
    else
        open_existing(aside, DELETE, FILE_FLAG_DELETE_ON_CLOSE);
    return error;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
    const auto require = [&](bool holds) {
        if (holds) return;
        std::error_code error = last_error(), ignored;
        if (std::filesystem::is_directory(path, ignored)) error = std::make_error_code(std::errc::is_a_directory);
        fail<FileError>("cannot read {}: {}", utf8_of(path), error.message());
    };
    const Handle file = open_existing(path, GENERIC_READ);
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
