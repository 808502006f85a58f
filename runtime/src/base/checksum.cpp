#include "runtime/src/base/checksum.hpp"

#include <array>

namespace quern::detail {
namespace {

constexpr std::size_t crc_stride = 16;

/// What a byte adds to the remainder when 0 to 15 others follow it, so that 16 look-ups can run side by side.
constexpr auto crc_tables = [] {
    constexpr std::uint32_t polynomial = 0xEDB88320;
    std::array<std::array<std::uint32_t, 256>, crc_stride> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
        std::uint32_t remainder = byte;
        for (auto& table : tables) {
            for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * polynomial;
            table[byte] = remainder;
        }
    }
    return tables;
}();

}  // namespace

std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t so_far) {
    std::uint32_t crc = ~so_far;
    for (; bytes.size() >= crc_stride; bytes = bytes.subspan(crc_stride)) {
        std::uint32_t next = 0;
#pragma GCC unroll 16
        for (std::size_t i = crc_stride; i-- > 0;) {
            const std::uint32_t carried = i < sizeof crc ? crc >> 8 * i & 0xFF : 0;
            next ^= crc_tables[crc_stride - 1 - i][std::to_integer<std::uint32_t>(bytes[i]) ^ carried];
        }
        crc = next;
    }
    for (const std::byte byte : bytes)
        crc = crc >> 8 ^ crc_tables[0][std::to_integer<std::uint32_t>(byte) ^ (crc & 0xFF)];
    return ~crc;
}

}  // namespace quern::detail
