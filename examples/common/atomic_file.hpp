#pragma once

#include <cstdio>
#include <filesystem>
#include <span>

namespace quern::programs {

/// A file that takes its name only when it is whole, and that a killed program does not leave behind. A pipe or a
/// device, which must not be replaced, is written directly. Failures are FileErrors.
class AtomicFile {
public:
    explicit AtomicFile(std::filesystem::path path);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    /// Discards what was not committed.
    ~AtomicFile();

    void write(std::span<const std::byte> bytes);
    void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
    void commit();

private:
    [[noreturn]] void fail() const;

    std::filesystem::path path_;
    /// Empty if there is nothing to rename.
    std::filesystem::path temporary_;
    std::FILE* file_ = nullptr;
    bool is_nameless_ = false;
};

}  // namespace quern::programs
