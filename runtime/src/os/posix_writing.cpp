// writing.hpp for Linux and Android.
#ifndef _WIN32

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <charconv>
#include <vector>

#include "runtime/src/os/writing.hpp"

namespace quern::detail {
namespace {

constexpr const char* acl_attribute = "system.posix_acl_access";

Stream stream_of(int descriptor) {
    require_success(descriptor >= 0);
    Stream stream(fdopen(descriptor, "wb"));
    const int reason = errno;
    if (!stream) close(descriptor);
    require_success(stream != nullptr, reason);
    return stream;
}

std::string name_of_descriptor(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

/// A new file gets what the umask and the folder allow. One that will replace another is private until it is whole.
mode_t first_mode_for(const std::filesystem::path& target) { return access(target.c_str(), F_OK) == 0 ? 0600 : 0666; }

/// Where the file system has no locks, only its age makes a draft count as abandoned.
void hold(int descriptor) {
    while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) {
    }
}

/// Empty if the file has none.
std::vector<char> acl_of(const std::filesystem::path& path) {
    constexpr std::size_t largest_attribute = 1 << 16;
    std::vector<char> acl(largest_attribute);
    const ssize_t size = getxattr(path.c_str(), acl_attribute, acl.data(), acl.size());
    acl.resize(size > 0 ? size : 0);
    return acl;
}

/// An empty one removes what the file has inherited from its folder.
bool set_acl(int descriptor, const std::vector<char>& acl) {
    if (!acl.empty()) return fsetxattr(descriptor, acl_attribute, acl.data(), acl.size(), 0) == 0;
    return fremovexattr(descriptor, acl_attribute) == 0 || fgetxattr(descriptor, acl_attribute, nullptr, 0) < 0;
}

/// What cannot be kept narrows the rest, so that nobody gains access.
void copy_permissions(const std::filesystem::path& from, int to) {
    struct stat old{}, own{};
    if (stat(from.c_str(), &old) != 0) return;
    require_success(fstat(to, &own) == 0);
    const bool keeps_group = fchown(to, old.st_uid, old.st_gid) == 0 || own.st_gid == old.st_gid ||
                             fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
    const std::vector<char> acl = acl_of(from);
    mode_t mode = old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
    if ((!keeps_group && !acl.empty()) || !set_acl(to, acl)) {
        mode &= S_IRWXU;
    } else if (!keeps_group) {
        const mode_t everyones = mode & (mode >> 3) & S_IRWXO;
        mode = (mode & S_IRWXU) | everyones << 3 | everyones;
    }
    // FAT refuses, and gives all its files one mode.
    fchmod(to, mode);
}

}  // namespace

std::string host_name() {
    utsname system{};
    uname(&system);
    return system.nodename;
}

bool names_a_descriptor(const std::filesystem::path& path) {
    std::error_code missing;
    return path.parent_path().filename() == "fd" &&
           path.parent_path() == std::filesystem::canonical("/proc/self/fd", missing);
}

Stream open_descriptor(const std::filesystem::path& path) {
    const std::string name = path.filename();
    int descriptor = -1;
    require_success(
        std::from_chars(name.data(), name.data() + name.size(), descriptor).ptr == name.data() + name.size(), ENOENT);
    if (descriptor == STDOUT_FILENO) std::fflush(stdout);
    return stream_of(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

Stream open_in_place(const std::filesystem::path& path) {
    return stream_of(open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
}

void require_writable_if_present(const std::filesystem::path& path) {
    require_success(access(path.c_str(), W_OK) == 0 || errno == ENOENT);
}

Stream open_nameless_draft([[maybe_unused]] const std::filesystem::path& target) {
#ifdef O_TMPFILE
    const int descriptor = open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, first_mode_for(target));
    if (descriptor < 0) return nullptr;
    Stream stream = stream_of(descriptor);
    hold(descriptor);
    // Without /proc it could never be given a name.
    if (access(name_of_descriptor(descriptor).c_str(), F_OK) == 0) return stream;
#endif
    return nullptr;
}

Stream open_named_draft(const std::filesystem::path& name, const std::filesystem::path& target) {
    for (;;) {
        Stream stream = stream_of(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, first_mode_for(target)));
        hold(fileno(stream.get()));
        // Until then, another writer could take it for abandoned.
        if (access(name.c_str(), F_OK) == 0) return stream;
    }
}

void finish_draft(std::FILE* draft, const std::filesystem::path& target, Flush flush) {
    const int descriptor = fileno(draft);
    // A network file system reports a full disk on closing. A copy is closed, since the draft must stay held.
    require_success(close(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) == 0);
    copy_permissions(target, descriptor);
    if (flush == Flush::to_disk) require_success(fsync(descriptor) == 0 || errno == EINVAL);
}

void give_name(std::FILE* nameless, const std::filesystem::path& name) {
    const std::string source = name_of_descriptor(fileno(nameless));
    require_success(linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0);
}

void move_draft(Stream draft, const std::filesystem::path& name, const std::filesystem::path& target, Flush flush) {
    require_success(std::rename(name.c_str(), target.c_str()) == 0);
    draft.reset();
    if (flush != Flush::to_disk) return;
    // The file is in place, so a folder that cannot be flushed is no failure.
    if (const int folder = open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

void remove_unless_held(const std::filesystem::path& name, bool is_old, bool is_from_this_host) {
    if (!is_old && !is_from_this_host) return;
    const int descriptor = open(name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0 || (is_old && errno != EWOULDBLOCK)) unlink(name.c_str());
    close(descriptor);
}

void remove_file(const std::filesystem::path& path) noexcept { unlink(path.c_str()); }

}  // namespace quern::detail

#endif
