#include "runtime/src/base/checksum.hpp"

#include <zlib.h>

namespace quern::detail {

std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t so_far) {
    // An empty span's pointer may be null, for which zlib starts again from zero.
    if (bytes.empty()) return so_far;
    // Unlike crc32, this takes 4 GiB and more.
    return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace quern::detail
