#pragma once

#include <cstdint>
#include <span>

namespace quern::detail {

/// The CRC-32 of zlib, gzip and PNG. To go on from earlier bytes, give theirs as `so_far`.
std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0);

}  // namespace quern::detail
