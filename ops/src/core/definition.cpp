#include "ops/src/core/definition.hpp"

#include <algorithm>
#include <numeric>

namespace quern {

void Inference::require(const Size& size, const Size& limit, const std::string& message) {
    const Size excess = size - limit;
    if (excess.min() > 0) throw GraphError(message);
    if (excess.max() > 0) requirements.to_change().push_back({size, limit, message});
}

std::int64_t HostArray::integer(std::size_t index) const {
    // A reference may have changed the double alone.
    if (index < exact->size() && static_cast<double>((*exact)[index]) == values[index]) return (*exact)[index];
    return detail::saturated<std::int64_t>(values[index]);
}

void HostArray::set_integer(std::size_t index, std::int64_t value) {
    detail::Digits& digits = exact.to_change();
    digits.resize(values.size());
    digits[index] = value;
    values[index] = static_cast<double>(value);
}

namespace detail {

std::string describe(const Location& where) {
    const std::string_view path = where.file_name();
    return fmt::format("{}:{}", path.substr(path.find_last_of("/\\") + 1), where.line());
}

int axis_of(std::string_view op, const Value& x, int axis, const Location& where) {
    if (axis < -x.rank() || axis >= x.rank()) reject(where, op, "{} has no axis {}", x.tensor_type(), axis);
    return axis < 0 ? axis + x.rank() : axis;
}

Value apply(std::string_view op, std::vector<Value> inputs, Attributes attributes, const Location& where) {
    Builder& builder = inputs.front().builder();
    return builder.apply(op, std::move(inputs), std::move(attributes), where).front();
}

void expect_inputs(const Inference& call, std::size_t count) {
    if (call.inputs.size() != count) fail<GraphError>("it takes {} inputs, not {}", count, call.inputs.size());
}

const TensorType& only_input(const Inference& call) {
    expect_inputs(call, 1);
    return call.inputs[0];
}

void expect_float(std::string_view role, const TensorType& x, int least_rank) {
    if (!is_float(x.type)) fail<GraphError>("{} is {}, but must be f32, f16 or bf16", role, x);
    expect_plain(role, x, least_rank);
}

void expect_plain(std::string_view role, const TensorType& x, int least_rank) {
    if (is_quantized(x.type)) fail<GraphError>("{} is {}, but must hold floats or integers", role, x);
    if (x.rank() < least_rank) fail<GraphError>("{} is {}, but must have {} or more axes", role, x, least_rank);
}

void expect_type(std::string_view role, const TensorType& x, const TensorType& type) {
    if (x != type) fail<GraphError>("{} is {}, but must be {}", role, x, type);
}

void expect_axis(const TensorType& x, int axis) {
    if (axis < 0 || axis >= x.rank()) fail<GraphError>("{} has no axis {}", x, axis);
}

void expect_indices(std::string_view role, const TensorType& x) {
    if (x.type != i32 && x.type != i64) fail<GraphError>("{} are {}, but must be i32 or i64", role, x);
}

void expect_broadcast(std::string_view role, const TensorType& x, const Shape& shape) {
    if (broadcast(x.shape, shape) != shape)
        fail<GraphError>("{} is {}, which does not broadcast to {}", role, x, describe(x.type, shape));
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
    if (a.size() < b.size()) return broadcast(b, a);
    Shape shape = a;
    for (std::size_t axis = 0; axis < b.size(); ++axis) {
        Size& size = shape[a.size() - b.size() + axis];
        if (size == 1) size = b[axis];
        if (b[axis] != 1 && b[axis] != size) return {};
    }
    return shape;
}

Literal literal_at(const HostArray& array, std::size_t index) {
    return is_integer(array.type) ? Literal(array.integer(index)) : Literal(array.values[index]);
}

void set_literal_at(HostArray& array, std::size_t index, const Literal& number) {
    if (const auto whole = number.whole(); whole && is_integer(array.type))
        array.set_integer(index, *whole);
    else
        array.values[index] = number;
}

std::int64_t checked_row(std::int64_t index, std::int64_t rows, Type type, const Extents& shape) {
    if (index < 0 || index >= rows)
        fail<ArgumentError>("the index {} is outside the rows of {}", index, describe(type, shape));
    return index;
}

std::int64_t count_of(const Extents& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::int64_t broadcast_index(const Extents& x, const Extents& shape, std::int64_t index) {
    std::int64_t position = 0, stride = 1;
    for (std::size_t back = 1; back <= x.size(); ++back) {
        const std::int64_t size = shape[shape.size() - back], own = x[x.size() - back];
        position += own == 1 ? 0 : index % size * stride;
        index /= size, stride *= own;
    }
    return position;
}

}  // namespace detail
}  // namespace quern
