// What the definitions of ops share: adding nodes, checking inputs, and walking host arrays.
#pragma once

#include <cmath>
#include <limits>

#include "ops/src/core/traits.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {

using HostArrays = std::vector<HostArray>;

/// As "model.cpp:88".
std::string describe(const Location& where);
/// Throws "op: message (model.cpp:88)".
template <class... Args>
[[noreturn]] void reject(const Location& where, std::string_view op, MessageFormat<Args...> message,
                         const Args&... args) {
    fail<GraphError>("{}: {} ({})", op, fmt::format(message, shown(args)...), describe(where));
}
/// Resolves a negative axis, and rejects one that x lacks.
int axis_of(std::string_view op, const Value& x, int axis, const Location& where);

/// Adds a node with one output. An op that another op adds may leave out the line.
Value apply(std::string_view op, std::vector<Value> inputs, Attributes attributes = {},
            const Location& where = Location::current());
/// The same with the attributes in a struct.
template <class Form>
    requires(!std::same_as<Form, Attributes>)
Value apply(std::string_view op, std::vector<Value> inputs, Form form, const Location& where = Location::current()) {
    return detail::apply(op, std::move(inputs), Attributes::from(std::move(form)), where);
}
/// `cast`, or x itself if it has that type. That is safe for a value that is neither written nor given to the caller,
/// or that the op has just made.
Value as_type(const Value& x, Type type, const Location& where = Location::current());

void expect_inputs(const Inference& call, std::size_t count);
/// The input of an op that takes one.
const TensorType& only_input(const Inference& call);
void expect_float(std::string_view role, const TensorType& x, int least_rank = 0);
/// Floats or integers.
void expect_plain(std::string_view role, const TensorType& x, int least_rank = 0);
void expect_type(std::string_view role, const TensorType& x, const TensorType& type);
void expect_axis(const TensorType& x, int axis);
void expect_indices(std::string_view role, const TensorType& x);
void expect_broadcast(std::string_view role, const TensorType& x, const Shape& shape);
/// Attributes from a file may hold any number where an enumeration belongs.
template <class Enumeration>
void expect_enumerator(std::string_view name, Enumeration value, Enumeration last) {
    if (value > last) fail<GraphError>("the attribute '{}' cannot be {}", name, static_cast<int>(value));
}

/// An `OpDefinition::access` for ops that take only dense inputs.
inline Access dense_only(const Attributes& /*attributes*/, std::size_t /*input*/) { return Access::dense; }
/// An `OpDefinition::access` for ops that take any strides.
inline Access any_strides(const Attributes& /*attributes*/, std::size_t /*input*/) { return Access::strided; }

/// NumPy's rule. A symbolic size matches only itself and 1.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

/// Rounds toward zero, as a device's `cast` does. NaN gives zero.
template <class Integer>
Integer saturated(double value) {
    using Limits = std::numeric_limits<Integer>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<Integer>(value);
}
/// Whether the nearest double is the number itself.
inline bool fits_double(const Literal& number) {
    return number.whole() == Literal(static_cast<double>(number)).whole();
}
/// Value `index` of a host array, with all its digits, and the same the other way.
Literal literal_at(const HostArray& array, std::size_t index);
void set_literal_at(HostArray& array, std::size_t index, const Literal& number);

/// For references: the index, if it is one of the `rows` of a table of this type and shape.
std::int64_t checked_row(std::int64_t index, std::int64_t rows, Type type, const Extents& shape);

std::int64_t count_of(const Extents& shape);
/// The position in `x` of element `index` of the larger `shape` that x broadcasts to.
std::int64_t broadcast_index(const Extents& x, const Extents& shape, std::int64_t index);

/// Calls `visit(index, position)` for each value of a tensor in row-major order. The position is a copy to work on.
template <class Visit>
void for_each_position(const Extents& shape, Visit visit) {
    const std::int64_t count = count_of(shape);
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

/// Each adds the ops of one source file.
void add_attention(OpRegistry& registry);
void add_cells(OpRegistry& registry);
void add_construction(OpRegistry& registry);
void add_convolutions(OpRegistry& registry);
void add_copies(OpRegistry& registry);
void add_cross_entropy(OpRegistry& registry);
void add_delta_net(OpRegistry& registry);
void add_elementwise(OpRegistry& registry);
void add_grid_sample(OpRegistry& registry);
void add_im2col(OpRegistry& registry);
void add_indexing(OpRegistry& registry);
void add_log_softmax(OpRegistry& registry);
void add_norms(OpRegistry& registry);
void add_optimizer_ops(OpRegistry& registry);
void add_patches(OpRegistry& registry);
void add_pixel_ops(OpRegistry& registry);
void add_pooling(OpRegistry& registry);
void add_product_gradients(OpRegistry& registry);
void add_products(OpRegistry& registry);
void add_random(OpRegistry& registry);
void add_rearranging(OpRegistry& registry);
void add_reductions(OpRegistry& registry);
void add_repeated_indices(OpRegistry& registry);
void add_rope(OpRegistry& registry);
void add_row_gradients(OpRegistry& registry);
void add_sampling(OpRegistry& registry);
void add_scans(OpRegistry& registry);
void add_scatter(OpRegistry& registry);
void add_shifts(OpRegistry& registry);
void add_slices(OpRegistry& registry);
void add_softmax(OpRegistry& registry);
void add_sorting(OpRegistry& registry);
void add_ssm_conv(OpRegistry& registry);
void add_stft(OpRegistry& registry);
void add_triangular(OpRegistry& registry);
void add_upscale(OpRegistry& registry);
void add_views(OpRegistry& registry);
void add_weighted_sum(OpRegistry& registry);

}  // namespace quern::detail
