// How references walk the positions of host arrays.
#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// Calls `visit(index, position)` for each value of a tensor in row-major order. The position is a copy to work on.
template <class Visit>
void for_each_position(const Extents& shape, Visit visit) {
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    Extents position(shape.size()), copy;
    for (std::int64_t index = 0; index < count; ++index) {
        visit(index, copy = position);
        for (std::size_t axis = shape.size(); axis-- > 0; position[axis] = 0)
            if (++position[axis] < shape[axis]) break;
    }
}

/// The row-major index of a position, whose last axes are those of `shape`.
inline std::int64_t index_at(const Extents& shape, const Extents& position) {
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        index = index * shape[axis] + position[position.size() - shape.size() + axis];
    return index;
}

}  // namespace quern::detail
