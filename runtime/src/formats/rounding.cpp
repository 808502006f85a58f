#include "runtime/src/formats/rounding.hpp"

#include <cmath>
#include <cstring>

#include "runtime/src/base/division.hpp"

namespace quern::detail {

std::int64_t Rounding::padded_rows() const { return round_up(rows, woven ? 8 : 128); }

std::int64_t Rounding::blocks() const {
    return round_up(columns, woven ? tile_columns : block_columns) / block_columns;
}

std::int64_t Rounding::halves_at() const { return round_up(plain_bytes, 256); }

std::int64_t Rounding::bands_at() const { return halves_at() + 2 * block_columns * blocks() * padded_rows(); }

std::int64_t Rounding::bytes() const {
    return bands_at() + (has_bands() ? (woven ? 2 : 4) * blocks() * padded_rows() : 0);
}

std::vector<float> Rounding::decode(std::span<const std::byte> stored, std::int64_t count) const {
    const std::vector<float> halves = quern::decode(type, stored.subspan(halves_at(), bands_at() - halves_at()));
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t row = i / columns, column = i % columns, group = column / group_columns;
        const std::int64_t pair = group / 4 * 64 + column % group_columns / 2 * 4 + group % 4;
        const std::int64_t place = woven ? 2 * pair + column % 2 : column;
        const std::int64_t block = place / block_columns * padded_rows() + row;
        values[i] = halves[block * block_columns + (place % block_columns ^ row % 8 * 8)];
        if (!has_bands()) continue;
        std::int32_t band = 0;
        if (woven)
            band = (std::to_integer<int>(stored[bands_at() + 2 * blocks() * row + group]) + 22) / 20;
        else
            std::memcpy(&band, &stored[bands_at() + 4 * block], sizeof band);
        values[i] = std::ldexp(values[i], 20 * band - 144);
    }
    return values;
}

}  // namespace quern::detail
