#include "runtime/src/base/checksum.hpp"

#include <cstdlib>
#include <memory>
#include <string_view>

#include "tests/support/catch.hpp"

namespace quern::detail {
namespace {

TEST_CASE("checksums are zlib's CRC-32, however the bytes are cut up", "[checksum]") {
    const auto bytes = std::as_bytes(std::span(std::string_view("The quick brown fox jumps over the lazy dog")));
    for (std::size_t cut = 0; cut <= bytes.size(); ++cut)
        CHECK(crc32_of(bytes.subspan(cut), crc32_of(bytes.first(cut))) == 0x414FA339);
    CHECK(crc32_of({}, 0x414FA339) == 0x414FA339);
}

TEST_CASE("a checksum covers more than 4 GiB", "[checksum][.][slow]") {
    constexpr std::size_t size = (std::size_t{1} << 32) + 5;
    // Zeros that are only read take no memory.
    const std::unique_ptr<std::byte, void (*)(void*)> bytes(static_cast<std::byte*>(std::calloc(size, 1)), std::free);
    if (!bytes) SKIP("needs 4 GiB of address space");
    bytes.get()[size - 1] = std::byte{1};
    // From Python's zlib, in pieces of 16 MiB.
    CHECK(crc32_of({bytes.get(), size}) == 0xC6C59135);
}

}  // namespace
}  // namespace quern::detail
