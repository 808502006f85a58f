// Everything that depends on the operating system.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>
#include <span>
#include <string>

namespace quern::detail {

/// The variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);
/// Empty if the user has none.
std::filesystem::path user_cache_directory();
bool can_load_library(const char* name);

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
/// Asks for huge pages, where whole ones fit, under memory that is not yet touched. The system may refuse.
void advise_huge_pages(void* start, std::size_t bytes);

std::optional<std::string> read_file(const std::filesystem::path& path);
/// `to_disk` is slower, and keeps the old file or the new one whole even if the machine stops.
enum class Flush : bool { to_system, to_disk };
/// Writes under a temporary name and renames, so that no reader sees a part. Throws a FileError.
void write_file(const std::filesystem::path& path, std::string_view content, Flush flush = Flush::to_system);
/// The same for content that is made piece by piece. An exception from `write` passes through, and leaves no file.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write, Flush flush);

/// A whole file, mapped for reading.
class MappedFile {
public:
    /// Throws a FileError.
    explicit MappedFile(const std::filesystem::path& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    std::span<const std::byte> bytes() const { return bytes_; }
    /// Takes the pages of `part` out of the process's resident memory. They can still be read.
    void release(std::span<const std::byte> part) const;

private:
    std::span<std::byte> bytes_;
};

}  // namespace quern::detail
