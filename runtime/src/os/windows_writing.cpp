// writing.hpp for Windows.
#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/src/os/os.hpp"
#include "runtime/src/os/windows_error.hpp"
#include "runtime/src/os/writing.hpp"

namespace quern::detail {
namespace {

constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

void require_true(BOOL result) {
    if (result == 0) throw std::system_error(last_error());
}

HANDLE handle_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

/// Unlike FILE_FLAG_DELETE_ON_CLOSE, this can be taken back.
BOOL delete_when_closed(HANDLE file, bool wanted) {
    FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(wanted)};
    return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition);
}

/// Empty if the file is missing, or its file system has no ACLs.
std::vector<std::byte> security_of(const std::filesystem::path& path) {
    DWORD size = 0;
    GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
    std::vector<std::byte> security(size);
    if (size > 0) require_true(GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, security.data(), size, &size));
    return security;
}

bool move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
    return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
}

/// Replaces a file that is open in one step, as POSIX does. NTFS can, since Windows 10.
bool move_over_open_file(const std::filesystem::path& from, const std::filesystem::path& to) {
    // FileRenameInfoEx and its flags, which MinGW declares only for some targets.
    constexpr auto rename_with_flags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
    constexpr DWORD replace_if_exists = 1, posix_semantics = 2, flags = replace_if_exists | posix_semantics;
    const std::wstring& name = to.native();
    const std::size_t name_bytes = name.size() * sizeof(wchar_t);
    std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
    std::memcpy(request.data(), &flags, sizeof flags);
    reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength = static_cast<DWORD>(name_bytes);
    std::memcpy(&request[offsetof(FILE_RENAME_INFO, FileName)], name.data(), name_bytes);

    HANDLE file = CreateFileW(from.c_str(), DELETE, share_all, nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
    if (file == INVALID_HANDLE_VALUE) return false;
    const BOOL moved =
        SetFileInformationByHandle(file, rename_with_flags, request.data(), static_cast<DWORD>(request.size()));
    CloseHandle(file);
    return moved != 0;
}

/// A free name that a person will know for `target`'s, and that no sweep for drafts removes.
std::filesystem::path move_aside(const std::filesystem::path& target) {
    for (int number = 1; number <= 1000; ++number) {
        auto aside = target;
        aside += ".old-" + std::to_string(number);
        if (MoveFileExW(target.c_str(), aside.c_str(), 0) != 0) return aside;
        if (GetLastError() == ERROR_SHARING_VIOLATION) break;
    }
    throw std::system_error(last_error());
}

}  // namespace

std::string host_name() { return environment("COMPUTERNAME").value_or(""); }

bool names_a_descriptor(const std::filesystem::path& /*path*/) { return false; }

Stream open_descriptor(const std::filesystem::path& path) { return open_in_place(path); }

Stream open_in_place(const std::filesystem::path& path) {
    Stream stream(_wfopen(path.c_str(), L"wb"));
    require_success(stream != nullptr);
    return stream;
}

void require_writable_if_present(const std::filesystem::path& path) {
    const DWORD attributes = GetFileAttributesW(path.c_str());
    require_success(attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_READONLY) == 0, EACCES);
}

Stream open_nameless_draft(const std::filesystem::path& /*target*/) { return nullptr; }

Stream open_named_draft(const std::filesystem::path& name, const std::filesystem::path& target) {
    std::vector<std::byte> security = security_of(target);
    SECURITY_ATTRIBUTES attributes{sizeof attributes, security.empty() ? nullptr : security.data(), FALSE};
    HANDLE file =
        CreateFileW(name.c_str(), GENERIC_WRITE | DELETE, 0, &attributes, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
    require_true(file != INVALID_HANDLE_VALUE);
    // The system then removes it if this process is killed.
    delete_when_closed(file, true);
    const int descriptor = _open_osfhandle(reinterpret_cast<std::intptr_t>(file), _O_WRONLY | _O_BINARY);
    Stream stream(descriptor < 0 ? nullptr : _fdopen(descriptor, "wb"));
    if (!stream) descriptor < 0 ? CloseHandle(file) : _close(descriptor);
    require_success(stream != nullptr, EMFILE);
    return stream;
}

void finish_draft(std::FILE* draft, const std::filesystem::path& /*target*/, Flush flush) {
    if (flush == Flush::to_disk) require_true(FlushFileBuffers(handle_of(draft)));
}

void give_name(std::FILE* /*nameless*/, const std::filesystem::path& /*name*/) { require_success(false, ENOTSUP); }

void move_draft(Stream draft, const std::filesystem::path& name, const std::filesystem::path& target, Flush /*flush*/) {
    delete_when_closed(handle_of(draft.get()), false);
    require_success(std::fclose(draft.release()) == 0);
    if (move_file(name, target)) return;
    const std::error_code refusal = last_error();
    if (std::error_code ignored; !std::filesystem::is_regular_file(target, ignored)) throw std::system_error(refusal);
    if (move_over_open_file(name, target)) return;
    // Elsewhere an open file can only be moved aside, and marked to go with its last handle.
    const std::filesystem::path aside = move_aside(target);
    if (!move_file(name, target)) {
        move_file(aside, target);
        throw std::system_error(refusal);
    }
    HANDLE old =
        CreateFileW(aside.c_str(), DELETE, share_all, nullptr, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
    if (old != INVALID_HANDLE_VALUE) CloseHandle(old);
}

// Windows refuses while the draft is open. A writer closes it just before the renaming, so a young one stays.
void remove_unless_held(const std::filesystem::path& name, bool is_old, bool /*is_from_this_host*/) {
    if (is_old) remove_file(name);
}

void remove_file(const std::filesystem::path& path) noexcept { DeleteFileW(path.c_str()); }

}  // namespace quern::detail

#endif
