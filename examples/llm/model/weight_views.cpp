#include "llm/model/weight_views.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace quern::llm {
namespace {

/// Any row of a transpose needs every row of the original. So the first reader fetches the original, and it is dropped
/// again once as many rows have been served as there are.
class Transposer {
public:
    explicit Transposer(Weight matrix) : matrix_(std::move(matrix)) {}

    void read(std::int64_t first_column, std::span<std::byte> bytes) {
        const std::int64_t value_bytes = bytes_of(matrix_.type(), 1), rows = matrix_.rows(), stride = matrix_.columns();
        const std::int64_t columns = std::ssize(bytes) / (rows * value_bytes);
        const auto original = original_for(columns);
        for (std::int64_t row = 0; row < rows; ++row)
            for (std::int64_t column = 0; column < columns; ++column)
                std::memcpy(&bytes[(column * rows + row) * value_bytes],
                            &(*original)[(row * stride + first_column + column) * value_bytes], value_bytes);
    }

private:
    using Contents = std::shared_ptr<const std::vector<std::byte>>;

    Contents original_for(std::int64_t columns) {
        const std::scoped_lock lock(mutex_);
        if (!original_) {
            original_ = std::make_shared<const std::vector<std::byte>>(matrix_.bytes());
            columns_left_ = matrix_.columns();
        }
        columns_left_ -= columns;
        return columns_left_ > 0 ? original_ : std::move(original_);
    }

    Weight matrix_;
    std::mutex mutex_;
    Contents original_;
    std::int64_t columns_left_ = 0;
};

}  // namespace

Weight part_of(const Weight& whole, std::int64_t first, std::int64_t count) {
    std::string name = fmt::format("{}[{}:{}]", whole.name(), first, first + count);
    if (whole.shape().size() == 1)
        return Weight::from_rows(std::move(name), whole.type(), {count}, [=](std::int64_t, std::span<std::byte> bytes) {
            const std::vector<std::byte> all = whole.bytes();
            std::copy_n(all.begin() + bytes_of(whole.type(), first), bytes.size(), bytes.begin());
        });
    return Weight::from_rows(
        std::move(name), whole.type(), {count, whole.columns()},
        [=](std::int64_t row, std::span<std::byte> bytes) { whole.read_rows(first + row, bytes); });
}

Weight stacked(std::string name, std::vector<Weight> matrices) {
    const Weight first = matrices.front();
    const Extents shape{std::ssize(matrices), first.rows(), first.columns()};
    const std::int64_t rows = first.rows(), row_bytes = bytes_of(first.type(), first.columns());
    const auto read = [=, matrices = std::move(matrices)](std::int64_t row, std::span<std::byte> bytes) {
        while (!bytes.empty()) {
            const std::int64_t count = std::min(rows - row % rows, std::ssize(bytes) / row_bytes);
            matrices[row / rows].read_rows(row % rows, bytes.first(count * row_bytes));
            bytes = bytes.subspan(count * row_bytes);
            row += count;
        }
    };
    return Weight::from_rows(std::move(name), first.type(), shape, read);
}

Weight with_halves_interleaved(const Weight& weight, std::int64_t head_width) {
    const bool is_vector = weight.shape().size() == 1;
    const std::int64_t item_bytes = bytes_of(weight.type(), is_vector ? 1 : weight.columns());
    const auto read = [=](std::int64_t first, std::span<std::byte> bytes) {
        const std::int64_t end = first + std::ssize(bytes) / item_bytes;
        const std::int64_t first_head = first / head_width, end_head = (end + head_width - 1) / head_width;
        std::vector<std::byte> heads((end_head - first_head) * head_width * item_bytes);
        weight.read_rows(first_head * head_width, heads);
        for (std::int64_t item = first; item < end; ++item) {
            const std::int64_t head = item / head_width - first_head, within = item % head_width;
            const std::int64_t source = head * head_width + within % 2 * (head_width / 2) + within / 2;
            std::memcpy(&bytes[(item - first) * item_bytes], &heads[source * item_bytes], item_bytes);
        }
    };
    return Weight::from_rows(weight.name(), weight.type(), weight.shape(), read);
}

Weight plus_one(const Weight& weight) {
    std::vector<float> values = decode(weight.type(), weight.bytes());
    for (float& value : values) value += 1;
    return {weight.name(), f32, weight.shape(), values};
}

Weight with_zeros_at(const Weight& vector, std::span<const std::int64_t> places) {
    std::vector<float> values = decode(vector.type(), vector.bytes());
    for (const std::int64_t place : places) values[place] = 0;
    return {vector.name(), f32, vector.shape(), values};
}

Weight columns_of(const Weight& matrix, const std::vector<std::int64_t>& columns) {
    const auto read = [=](std::int64_t first_row, std::span<std::byte> bytes) {
        constexpr std::int64_t rows_at_a_time = 1024;
        const std::int64_t row_bytes = bytes_of(matrix.type(), matrix.columns());
        for (std::int64_t row = first_row; !bytes.empty(); row += rows_at_a_time) {
            const std::int64_t rows = std::min(rows_at_a_time, std::ssize(bytes) / bytes_of(f32, std::ssize(columns)));
            std::vector<std::byte> stored(rows * row_bytes);
            matrix.read_rows(row, stored);
            const std::vector<float> values = decode(matrix.type(), stored);
            for (std::int64_t i = 0; i < rows; ++i)
                for (const std::int64_t column : columns) {
                    std::memcpy(bytes.data(), &values[i * matrix.columns() + column], sizeof(float));
                    bytes = bytes.subspan(sizeof(float));
                }
        }
    };
    return Weight::from_rows(matrix.name() + "[:, some]", f32, {matrix.rows(), std::ssize(columns)}, read);
}

Weight transposed(const Weight& matrix) {
    const auto transposer = std::make_shared<Transposer>(matrix);
    return Weight::from_rows(matrix.name(), matrix.type(), {matrix.columns(), matrix.rows()},
                             [=](std::int64_t row, std::span<std::byte> bytes) { transposer->read(row, bytes); });
}

}  // namespace quern::llm
