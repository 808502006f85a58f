// Cuts images into squares and joins them again, with views and copies.
#include "ops/src/core/definition.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

Value window_partition(const Value& x, int side, Location where) {
    constexpr std::string_view op = "window_partition";
    if (x.rank() != 4) reject(where, op, "x is {}, but must be [batch, height, width, channels]", x.tensor_type());
    if (side < 1) reject(where, op, "the side must be 1 or more, not {}", side);
    const Size &batch = x.size(0), &channels = x.size(3);
    const Size down = ceil_div(x.size(1), side), across = ceil_div(x.size(2), side);
    const Size below = down * side - x.size(1), beside = across * side - x.size(2);
    // Views alone would let a write to the result reach a state.
    const Value whole =
        below == 0 && beside == 0 ? cast(x, x.type(), where) : pad(x, {{0, below}, {0, beside}, {}}, {}, where);
    const Value grid = reshape(whole, {batch, down, side, across, side, channels}, where);
    return reshape(transpose(grid, 2, 3, where), {batch * down * across, side, side, channels}, where);
}

Value window_unpartition(const Value& x, const Size& height, const Size& width, Location where) {
    constexpr std::string_view op = "window_unpartition";
    const std::string type = x.tensor_type().to_string();
    if (x.rank() != 4 || x.size(1) != x.size(2) || !x.size(1).is_constant() || x.size(1) == 0)
        reject(where, op, "x is {}, but must be [squares, side, side, channels] with a fixed side", type);
    const std::int64_t side = x.size(1).value();
    const Size down = ceil_div(height, side), across = ceil_div(width, side), &channels = x.size(3);
    if (height.min() < 1 || width.min() < 1 || x.size(0) / (down * across) * down * across != x.size(0))
        reject(where, op, "{} does not hold whole images of {} by {}", type, height, width);
    const Size batch = x.size(0) / (down * across);
    const Value copy = cast(x, x.type(), where);
    const Value grid = transpose(reshape(copy, {batch, down, across, side, side, channels}, where), 2, 3, where);
    const Value whole = reshape(grid, {batch, down * side, across * side, channels}, where);
    return slice(slice(whole, 1, 0, height, where), 2, 0, width, where);
}

}  // namespace quern
