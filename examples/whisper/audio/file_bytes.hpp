#pragma once

#include <bit>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "common/os.hpp"

namespace quern::whisper {

/// The bytes of a file, in any order. What comes from a pipe is kept in a temporary file, since a container may have
/// its index at the end. Failures are FileErrors.
class FileBytes {
public:
    /// "-" is standard input. No other name has a special meaning.
    explicit FileBytes(const std::string& path);

    /// Fewer than `count` at the end.
    std::string read(std::int64_t offset, std::int64_t count);
    /// Waits for the end of a pipe.
    std::int64_t size();

    const std::string& name() const { return name_; }
    /// Throws "NAME: PROBLEM".
    [[noreturn]] void fail(std::string_view problem) const;
    /// The same for a file of which some can be heard, with advice on that.
    [[noreturn]] void fail_midway(std::string_view problem) const;

private:
    void spool_until(std::int64_t offset);

    std::string name_;
    programs::OpenFile file_, named_pipe_;
    /// Null once it has ended, and for an ordinary file.
    std::FILE* pipe_ = nullptr;
    std::int64_t size_ = 0;
};

/// An unsigned number of up to eight bytes. One that no file is as long as comes out smaller, so that it can be added
/// to an offset.
std::int64_t stored_length(std::string_view bytes, std::endian order);
/// All ones if it does not fit.
std::string length_to_store(std::int64_t length, int width, std::endian order);

}  // namespace quern::whisper
