// The public `encode` and `decode`, which check what they are given.
#include <algorithm>

#include "runtime/src/base/division.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/parallel.hpp"
#include "runtime/src/formats/format.hpp"
#include "runtime/src/formats/overflow.hpp"

namespace quern {

using namespace detail;

std::vector<std::byte> encode(Type type, std::span<const float> values, std::span<const float> importance) {
    std::vector<std::byte> bytes(bytes_of(type, std::ssize(values)));
    check_importance("encode", type, importance);
    if (!importance.empty() &&
        (values.size() % importance.size() != 0 || std::ssize(importance) % block_size(type) != 0))
        fail<ArgumentError>("encode: {} importance weights do not fit rows of whole {} blocks that make up {} values",
                            importance.size(), name_of(type), values.size());
    // A piece is whole rows, or without importance weights, whole blocks.
    const std::int64_t count = std::ssize(values);
    const std::int64_t piece = round_up(1 << 15, std::max<std::int64_t>(std::ssize(importance), 1));
    parallel_for(std::max<std::int64_t>(ceil_div(count, piece), 1), [&](std::int64_t i) {
        const std::span given = values.subspan(i * piece, std::min(piece, count - i * piece));
        std::byte* encoded = bytes.data() + bytes_of(type, i * piece);
        encode_into(type, given, encoded, importance);
        refuse_overflowing_block("encode", type, given, encoded);
    });
    return bytes;
}

std::vector<float> decode(Type type, std::span<const std::byte> bytes) {
    const auto& format = format_of(type);
    if (bytes.size() % format.block_bytes != 0)
        fail<ArgumentError>("{} bytes are not whole {} blocks of {} bytes", bytes.size(), format.name,
                            format.block_bytes);
    std::vector<float> values(bytes.size() / format.block_bytes * format.block_values);
    decode_into(type, bytes.data(), values);
    return values;
}

}  // namespace quern
