// Tensors that the device makes from their positions.
#pragma once

#include <limits>
#include <optional>
#include <variant>

#include "quern/value.hpp"

namespace quern {

/// A whole number, which may be symbolic, or a float.
using RangeLimit = std::variant<Size, double>;

/// Options of `arange`.
struct ArangeOptions {
    /// May be negative, but not zero.
    Literal step = 1;
    /// By default f32 if a limit is a float or the step is not whole, and otherwise i32.
    std::optional<Type> type{};
};
/// begin, begin + step and so on, up to but without `end`. Symbolic limits need a whole step.
Value arange(Builder& graph, const RangeLimit& begin, const RangeLimit& end, const ArangeOptions& options = {},
             Location where = Location::current());
/// The same from zero.
Value arange(Builder& graph, const RangeLimit& end, const ArangeOptions& options = {},
             Location where = Location::current());

/// A tensor with `value` everywhere.
Value full(Builder& graph, Type type, Shape shape, Literal value, Location where = Location::current());

/// [..., n] to [..., n, n], with x on the diagonals and zeros elsewhere.
Value diag(const Value& x, Location where = Location::current());

/// Options of `diag_mask`.
struct DiagMaskOptions {
    /// The columns before the first row's own.
    Size past{};
    /// What a masked position holds. Integers need another.
    Literal value = -std::numeric_limits<double>::infinity();
};
/// x, with `value` wherever column > past + row in its last two axes.
Value diag_mask(const Value& x, const DiagMaskOptions& options = {}, Location where = Location::current());

}  // namespace quern
