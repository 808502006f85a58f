#include <fmt/core.h>

#include <algorithm>

#include "quern/tensor.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern {
namespace {

template <class Number>
std::string value_text(const Tensor& tensor, std::int64_t position) {
    std::vector<Number> block(block_size(tensor.type()));
    tensor.read_into(block, position - position % std::ssize(block));
    if constexpr (std::same_as<Number, float>)
        return fmt::format("{:.5g}", block[position % block.size()]);
    else
        return std::to_string(block[0]);
}

/// Reads only the values that it shows, so a tensor of any size prints quickly.
class TensorPrinter {
public:
    explicit TensorPrinter(const Tensor& tensor) : tensor_(tensor) { add_axis(0, 0); }

    /// With the values in columns.
    std::string text() const {
        std::size_t width = 0;
        for (const Cell& cell : cells_) width = std::max(width, cell.value.size());
        std::string text;
        for (const Cell& cell : cells_) text += fmt::format("{}{:>{}}", cell.lead, cell.value, width);
        return text + punctuation_;
    }

private:
    struct Cell {
        std::string lead, value;
    };

    std::string value_at(std::int64_t position) const {
        const Type type = tensor_.type();
        const auto read = type == i8    ? value_text<std::int8_t>
                          : type == i16 ? value_text<std::int16_t>
                          : type == i32 ? value_text<std::int32_t>
                          : type == i64 ? value_text<std::int64_t>
                                        : value_text<float>;
        return read(tensor_, position);
    }

    void add_axis(std::size_t axis, std::int64_t outer_position) {
        constexpr std::int64_t most_in_full = 200, edge = 3, line_values = 10;
        const Extents& shape = tensor_.shape();
        if (axis == shape.size()) {
            cells_.push_back({punctuation_, value_at(outer_position)});
            return punctuation_.clear();
        }
        const std::size_t inner_axes = shape.size() - axis - 1;
        const bool abridged = tensor_.count() > most_in_full && shape[axis] > 2 * edge;
        punctuation_ += '[';
        for (std::int64_t i = 0; i < shape[axis]; ++i) {
            const std::size_t breaks = inner_axes > 0 ? inner_axes : !abridged && i % line_values == 0 ? 1 : 0;
            const std::string gap = ',' + std::string(breaks, '\n') + std::string(breaks > 0 ? axis + 1 : 1, ' ');
            if (i > 0) punctuation_ += gap;
            if (abridged && i == edge) {
                punctuation_ += "..." + gap;
                i = shape[axis] - edge;
            }
            add_axis(axis + 1, outer_position * shape[axis] + i);
        }
        punctuation_ += ']';
    }

    const Tensor& tensor_;
    std::vector<Cell> cells_;
    /// What follows the last cell.
    std::string punctuation_;
};

}  // namespace

std::string Tensor::to_string() const {
    return fmt::format("{}\n{}", detail::describe(type_, shape_), count_ == 0 ? "[]" : TensorPrinter(*this).text());
}

}  // namespace quern
