#pragma once

#include <unistd.h>

#include <cstdint>
#include <fstream>

/// Null unless the program has a sanitizer's allocator.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace quern::test {

/// The bytes of this process that are resident. AddressSanitizer holds on to freed memory, so under it this is the
/// heap.
inline std::int64_t memory_in_use() {
    if (__sanitizer_get_current_allocated_bytes != nullptr)
        return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
    std::int64_t mapped_pages = 0, resident_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace quern::test
