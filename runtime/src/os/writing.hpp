// The system's part in writing a file. Failures are std::system_errors.
#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

#include "quern/atomic_file.hpp"

namespace quern::detail {

struct CloseStream {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

inline void require_success(bool succeeded, int reason = 0) {
    if (!succeeded) throw std::system_error(reason != 0 ? reason : errno, std::generic_category());
}

std::string host_name();

/// Whether `path`, whose folder is canonical, is one of this process's open files, as /dev/stdout leads to.
bool names_a_descriptor(const std::filesystem::path& path);
/// Writes on from where that file stands.
Stream open_descriptor(const std::filesystem::path& path);
Stream open_in_place(const std::filesystem::path& path);
void require_writable_if_present(const std::filesystem::path& path);

/// Both are held until they are closed, and can be read by nobody who cannot read `target`. The first is null where
/// files must have names.
Stream open_nameless_draft(const std::filesystem::path& target);
Stream open_named_draft(const std::filesystem::path& name, const std::filesystem::path& target);
/// Sends a draft's bytes on, and gives it the permissions of `target` if that exists.
void finish_draft(std::FILE* draft, const std::filesystem::path& target, Flush flush);
void give_name(std::FILE* nameless, const std::filesystem::path& name);
/// Replaces `target`, even if it is open. Its readers keep the old bytes.
void move_draft(Stream draft, const std::filesystem::path& name, const std::filesystem::path& target, Flush flush);

/// Removes another writer's draft if it can tell that the writer has gone.
void remove_unless_held(const std::filesystem::path& name, bool is_old, bool is_from_this_host);
/// Safe in a signal handler.
void remove_file(const std::filesystem::path& path) noexcept;

}  // namespace quern::detail
