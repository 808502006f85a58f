#pragma once

#include <string>

#include "quern/size.hpp"
#include "quern/type.hpp"
#include "runtime/src/base/division.hpp"
#include "runtime/src/base/symbols.hpp"

namespace quern::detail {

Size count_of(std::span<const Size> shape);
/// The count of all axes but the last.
Size rows_of(const Shape& shape);
/// The bytes of `count` values, which must fill whole blocks.
Size size_in_bytes(Type type, const Size& count);
Shape dense_strides(const Shape& shape);

Shape to_shape(const Extents& extents);
Extents evaluate(const Shape& shape, std::span<const Binding> bindings);

/// As "f32[tokens, 512]".
std::string describe(Type type, const Shape& shape);
std::string describe(Type type, const Extents& shape);

/// Why no tensor can have this type and shape, or an empty string.
std::string shape_fault(Type type, const Shape& shape);
/// The number of values. Throws an ArgumentError that starts with `owner` if no tensor can have this type and shape.
std::int64_t checked_count(std::string_view owner, Type type, const Extents& shape);

}  // namespace quern::detail
