#include "runtime/src/files/pieces.hpp"

#include <algorithm>

#include "runtime/src/base/division.hpp"

namespace quern::detail {

void for_each_piece(const Weight& weight, const std::function<void(Bytes)>& take) {
    constexpr std::int64_t piece_bytes = 1 << 24;
    const std::int64_t rows = weight.rows(), row_bytes = bytes_of(weight.type(), weight.columns());
    if (row_bytes == 0) return;
    const std::int64_t piece_rows = ceil_div(piece_bytes, row_bytes);
    std::vector<std::byte> piece;
    for (std::int64_t row = 0; row < rows; row += piece_rows) {
        piece.resize(std::min(piece_rows, rows - row) * row_bytes);
        weight.read_rows(row, piece);
        take(piece);
    }
}

Weight weight_reading(std::string name, const Tensor& tensor) {
    const std::int64_t columns = tensor.shape().empty() ? 1 : tensor.shape().back();
    const auto read = [tensor, columns](std::int64_t first_row, std::span<std::byte> bytes) {
        tensor.read_into(bytes, first_row * columns);
    };
    return Weight::from_rows(std::move(name), tensor.type(), tensor.shape(), read);
}

}  // namespace quern::detail
