// The promise of docs/limits.md: input past a limit is refused quickly, and in under 100 MB.
#pragma once

#include <ctime>
#include <fstream>
#include <optional>

#include "tests/support/errors.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace quern::test {

/// The most memory that the process has had resident, where the system tells.
inline std::optional<std::int64_t> peak_resident_bytes() {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);)
        if (line.starts_with("VmHWM:")) return 1024 * std::stoll(line.substr(6));
    return {};
}

/// Checks that `read` throws a FileError with that cause. What it costs is checked in release builds on Linux.
template <class Read>
void check_quick_refusal(const std::string& cause, const Read& read) {
    INFO(cause);
#ifdef __GLIBC__
    // Freed memory that is still resident would hide what `read` takes.
    malloc_trim(0);
#endif
    // This brings the peak down to what is resident now.
    std::ofstream("/proc/self/clear_refs") << 5;
    [[maybe_unused]] const auto memory_before = peak_resident_bytes();
    [[maybe_unused]] const std::clock_t start = std::clock();
    CHECK_ERROR(FileError, cause, read());
#if defined(NDEBUG) && !defined(__SANITIZE_ADDRESS__) && defined(__linux__)
    // Busy neighbours stretch even a process's own CPU time. Work that grows faster than its input would take minutes.
    constexpr double generous_seconds = 5;
    CHECK(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC < generous_seconds);
    CHECK(peak_resident_bytes().value() - memory_before.value() < 100'000'000);
#endif
}

/// `count` items with commas between them. In each, a '#' becomes its number.
inline std::string numbered(const std::string& item, std::size_t count) {
    const std::size_t mark = item.find('#');
    std::string items;
    for (std::size_t i = 0; i < count; ++i) {
        if (i > 0) items += ',';
        items += mark == std::string::npos ? item : std::string(item).replace(mark, 1, std::to_string(i));
    }
    return items;
}

}  // namespace quern::test
