// What the two halves of the GGUF reader share.
#pragma once

#include <utility>

#include "runtime/src/files/header.hpp"
#include "runtime/src/files/limits.hpp"
#include "runtime/src/formats/format.hpp"

namespace quern::detail {

/// Reads a GGUF header from front to back, and never past the file's end or the limit on its length.
class GgufCursor {
public:
    explicit GgufCursor(Bytes file) : file_(file) {}

    std::size_t position() const { return position_; }

    Bytes take(std::uint64_t size) {
        if (size > remaining())
            fail<FileError>("it is cut off or corrupt: its header needs {} bytes at offset {}, but the file ends at {}",
                            size, position_, file_.size());
        limits::check(position_ + size, limits::gguf_header_bytes, "bytes in its header");
        return file_.subspan(std::exchange(position_, position_ + size), size);
    }
    template <class Number>
    Number number() {
        return load_unaligned<Number>(take(sizeof(Number)).data());
    }
    std::string_view text() { return as_text(take(number<std::uint64_t>())); }
    /// A count of `things` that take at least `bytes_each`.
    std::uint64_t count(std::string_view things, std::size_t bytes_each) {
        const auto count = number<std::uint64_t>();
        if (count > remaining() / bytes_each)
            fail<FileError>("it is cut off or corrupt: {} {} cannot fit in the {} bytes that remain", count, things,
                            remaining());
        return count;
    }

private:
    std::size_t remaining() const { return file_.size() - position_; }

    Bytes file_;
    std::size_t position_ = 0;
};

/// Checks `count` settings and moves past them. It keeps nothing, so a refusal costs no memory.
void check_gguf_settings(GgufCursor& cursor, std::uint64_t count);
/// Reads settings that have been checked.
void read_gguf_settings(GgufCursor& cursor, std::uint64_t count, Header& header);

}  // namespace quern::detail
