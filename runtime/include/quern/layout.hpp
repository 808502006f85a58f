#pragma once

#include <cstdint>
#include <string>

namespace quern::detail {

/// Where the bits of a matrix lie. The default is GGUF's order, row after row. A tiled layout cuts each row into
/// groups of 32 values and interleaves those of neighbouring rows; kernels/formats/matrix.cl gives the addresses.
struct Layout {
    /// A tile's rows, or zero for GGUF's order.
    int tile_rows = 0;
    /// A tile's groups in each row.
    int tile_groups = 0;
    /// How many 32-bit words of one group stay side by side: 1 or 4.
    int run_words = 0;

    bool is_tiled() const { return tile_rows != 0; }
    std::string to_string() const;
    bool operator==(const Layout&) const = default;
};

}  // namespace quern::detail
