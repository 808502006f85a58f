// Writing a file in the way that Quern writes its own.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace quern {

/// `to_disk` is slower, and keeps the old file or the new one whole even if the machine stops.
enum class Flush : bool { to_system, to_disk };

/// A file that takes its name only when it is whole. It keeps the permissions of the file that it replaces, and until
/// then only its writer can read it. A symbolic link is followed and stays. A pipe, a device or /dev/stdout is written
/// directly. Failures are FileErrors, and so is a file that is write-protected.
class AtomicFile {
public:
    /// Starts a draft in the file's folder, and removes those that killed writers have left there.
    explicit AtomicFile(const std::filesystem::path& path);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    /// Discards what was not committed.
    ~AtomicFile();

    /// Appends. After a failure the file can only be discarded.
    void write(std::span<const std::byte> bytes);
    void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
    /// Puts the file in its place. Nothing can be written afterwards.
    void commit(Flush flush = Flush::to_disk);

    /// The absolute name that writing to `path` would replace or create, once links are followed.
    static std::filesystem::path destination_of(const std::filesystem::path& path);
    /// Removes this process's drafts, for a signal handler that then ends it. Most systems do so by themselves.
    static void remove_drafts() noexcept;

private:
    struct State;
    template <class Action>
    void attempt(Action action);

    std::filesystem::path path_;
    /// Null once the file is committed, or has failed.
    std::unique_ptr<State> state_;
};

}  // namespace quern
