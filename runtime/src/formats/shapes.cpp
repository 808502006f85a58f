#include "runtime/src/formats/shapes.hpp"

#include <algorithm>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/formats/format.hpp"

namespace quern::detail {

Size count_of(std::span<const Size> shape) {
    Size count = 1;
    for (const auto& size : shape) count = count * size;
    return count;
}

Size rows_of(const Shape& shape) { return shape.empty() ? 1 : count_of(std::span(shape).first(shape.size() - 1)); }

Size size_in_bytes(Type type, const Size& count) {
    const Format& format = format_of(type);
    return count / format.block_values * format.block_bytes;
}

Shape dense_strides(const Shape& shape) {
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
    return strides;
}

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

Extents evaluate(const Shape& shape, std::span<const Binding> bindings) {
    Extents extents;
    for (const auto& size : shape) extents.push_back(evaluate(size, bindings));
    return extents;
}

std::string describe(Type type, const Shape& shape) {
    std::vector<std::string> sizes;
    for (const auto& size : shape) sizes.push_back(size.to_string());
    return fmt::format("{}[{}]", name_of(type), join(sizes, ", "));
}

std::string describe(Type type, const Extents& shape) { return describe(type, to_shape(shape)); }

std::string shape_fault(Type type, const Shape& shape) {
    // Leaves room to multiply a count by an element's bytes, and to add offsets, without overflow.
    constexpr double most_values = 0x1p56;
    const auto fault = [&](std::string_view reason) { return fmt::format("{} {}", describe(type, shape), reason); };
    if (shape.size() > max_rank) return fault(fmt::format("has more than {} axes", max_rank));
    double count = 1;
    for (const auto& size : shape) {
        if (size.max() < 0) return fault("has a negative size");
        count *= std::max(1.0, static_cast<double>(size.max()));
    }
    if (count > most_values) return fault("has too many values");
    if (is_quantized(type) && (shape.empty() || !shape.back().is_multiple_of(block_size(type))))
        return fault(fmt::format("needs a last axis that is a multiple of {}", block_size(type)));
    return {};
}

std::int64_t checked_count(std::string_view owner, Type type, const Extents& shape) {
    const Shape sizes = to_shape(shape);
    if (const auto fault = shape_fault(type, sizes); !fault.empty()) fail<ArgumentError>("{}: {}", owner, fault);
    return count_of(sizes).value();
}

}  // namespace quern::detail
