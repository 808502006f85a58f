#pragma once

#include <span>
#include <vector>

#include "quern/type.hpp"

namespace quern::detail {

/// A matrix of floats in 16 bits, as a step leaves it for products that would round it anyway.
///
/// A row is cut into blocks of 64 columns, the last of which is padded with zeros. The first blocks of all rows come
/// first, then the second ones, and so on. Piece p of a block, which is 16 bytes, lies at place p ^ row % 8.
///
/// bf16 has the range of f32. f16 does not, so each block also has a
/// *band* from 1 to 13, an i32, and its values count in units of 2^(20 band - 144). The band puts the block's peak
/// between 2^-5 and 2^15, and is zero for a block of zeros. Bands are so wide that a reader seldom meets two in one
/// row.
///
/// A *woven* matrix is for tensor cores that get each group of 32 weights from one lane. Its rows are padded to tiles
/// of four such groups, whose pairs of values take turns: pair p of group g lies where pair 4p + g would. A band then
/// belongs to a group. It follows from the group's *peak*, a byte with the exponent field of its greatest value as an
/// f32, which is zero only for a group of zeros.
struct Rounding {
    static constexpr std::int64_t block_columns = 64, group_columns = 32, tile_columns = 128;

    Type type = f16;
    /// The most rows that the matrix can have.
    std::int64_t rows = 0, columns = 0;
    /// The bytes of the unrounded matrix, which comes first if some reader needs it.
    std::int64_t plain_bytes = 0;
    bool woven = false;

    bool has_bands() const { return type == f16; }
    /// The rows that there is room for, which a reader may take in whole tiles.
    std::int64_t padded_rows() const;
    std::int64_t blocks() const;
    std::int64_t halves_at() const;
    /// The bands are in the order of their blocks. Peaks take their place, row after row.
    std::int64_t bands_at() const;
    std::int64_t bytes() const;
    /// The first `count` rounded values of all those bytes.
    std::vector<float> decode(std::span<const std::byte> stored, std::int64_t count) const;

    bool operator==(const Rounding&) const = default;
};

}  // namespace quern::detail
