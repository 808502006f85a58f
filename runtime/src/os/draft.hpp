#pragma once

#include <filesystem>

#include "quern/atomic_file.hpp"
#include "runtime/src/os/writing.hpp"

namespace quern::detail {

/// The next contents of a regular file, in that file's folder. Failures are std::system_errors.
class Draft {
public:
    /// `target` is absolute, and is no link. `nameless` is from `open_nameless_draft`, and vanishes however its writer
    /// ends. Not every file system has such files, and if it is null, the draft has a name from the start.
    Draft(std::filesystem::path target, Stream nameless);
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
    bool has_name_;
    Stream stream_;
};

}  // namespace quern::detail
