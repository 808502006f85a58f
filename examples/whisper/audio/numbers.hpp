// Unsigned numbers of up to eight bytes, as files store them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace quern::whisper {

/// One that no file is as long as comes out smaller, so that it can be added to an offset.
inline std::int64_t stored_length(std::string_view bytes, std::endian order) {
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
        number = number << 8 | static_cast<unsigned char>(bytes[order == std::endian::big ? i : bytes.size() - 1 - i]);
    return static_cast<std::int64_t>(std::min(number, std::uint64_t{1} << 60));
}

/// All ones if it does not fit.
inline std::string length_to_store(std::int64_t length, int width, std::endian order) {
    std::string bytes(width, '\xFF');
    if (width < 8 && length >> 8 * width != 0) return bytes;
    for (int i = 0; i < width; ++i)
        bytes[order == std::endian::big ? width - 1 - i : i] = static_cast<char>(length >> 8 * i);
    return bytes;
}

}  // namespace quern::whisper
