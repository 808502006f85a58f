#pragma once

#include <filesystem>

#include "quern/atomic_file.hpp"
#include "runtime/src/os/writing.hpp"

namespace quern::detail {

/// The next contents of a regular file, in that file's folder. Failures are std::system_errors.
class Draft {
public:
    /// A draft without a name vanishes however its writer ends, but not every file system has such files.
    enum class Name : bool { only_if_needed, always };

    /// `target` is absolute, and is no link.
    explicit Draft(std::filesystem::path target, Name name = Name::only_if_needed);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    std::FILE* stream() const { return stream_.get(); }
    void publish(Flush flush);

    /// Safe in a signal handler.
    static void remove_all() noexcept;

private:
    std::filesystem::path target_;
    /// What it is called until it takes the target's name, if it is called anything.
    std::unique_ptr<const std::filesystem::path> name_;
    bool has_name_ = false;
    Stream stream_;
};

}  // namespace quern::detail
