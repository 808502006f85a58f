// Everything that depends on the operating system or the processor.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quern/atomic_file.hpp"

namespace quern::detail {

/// Paths are wide on Windows, where `string()` and narrow names may go through a code page that loses letters.
std::string utf8_of(const std::filesystem::path& path);
std::filesystem::path path_of_utf8(std::string_view text);

/// The variable's value in UTF-8, unless it is unset or empty.
std::optional<std::string> environment(const char* name);
/// Empty if the user has none.
std::filesystem::path user_cache_directory();
bool can_load_library(const char* name);
/// Those of "avx512_vnni", "avx512_vbmi", "streaming_prefetch" and "arm_dot_product" that the host's processor has.
std::vector<std::string> host_instruction_sets();

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
/// Asks for huge pages, where whole ones fit, under memory that is not yet touched. The system may refuse.
void advise_huge_pages(void* start, std::size_t bytes);

std::optional<std::string> read_file(const std::filesystem::path& path);
/// Writes a whole AtomicFile. Throws a FileError.
void write_file(const std::filesystem::path& path, std::string_view content, Flush flush = Flush::to_system);

/// A file as it was when it was opened. It can be renamed, replaced or removed meanwhile. Failures are FileErrors.
class ReadableFile {
public:
    explicit ReadableFile(const std::filesystem::path& path);
    ~ReadableFile();
    ReadableFile(const ReadableFile&) = delete;
    ReadableFile& operator=(const ReadableFile&) = delete;

    /// Fails if the file has been written to since it was opened. Safe in several threads at once.
    void read(std::uint64_t offset, std::span<std::byte> bytes) const;

private:
    friend class MappedFile;
    struct Stamp {
        std::uint64_t size = 0, written = 0;
        bool operator==(const Stamp&) const = default;
    };

    Stamp stamp() const;
    /// How many bytes it read, which is none at the file's end.
    std::size_t read_some(std::uint64_t offset, std::span<std::byte> bytes) const;
    [[noreturn]] void refuse(std::string_view reason) const;

    std::string name_;
    /// A descriptor, or a HANDLE.
    std::intptr_t handle_ = -1;
    Stamp opened_;
};

/// A whole file, mapped for reading. Keep it only for a moment: a fault in a page that has since been cut off the file
/// ends the process.
class MappedFile {
public:
    /// These throw a FileError.
    explicit MappedFile(const ReadableFile& file);
    explicit MappedFile(const std::filesystem::path& path) : MappedFile(ReadableFile(path)) {}
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    std::span<const std::byte> bytes() const { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

}  // namespace quern::detail
