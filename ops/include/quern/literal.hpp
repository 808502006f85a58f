#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

namespace quern {

/// A number that a program writes into a graph. It passes to and from any C++ number, and an integer keeps all of its
/// 64 bits, of which a double would keep 53.
class Literal {
public:
    /// Zero.
    Literal() = default;
    // NOLINTBEGIN(google-explicit-constructor)
    template <class Number>
        requires(!std::same_as<Number, Literal> && std::convertible_to<Number, double>)
    constexpr Literal(Number number) : real_(static_cast<double>(number)) {
        if constexpr (std::is_integral_v<Number> || std::is_enum_v<Number>)
            if (std::in_range<std::int64_t>(+number)) integer_ = static_cast<std::int64_t>(number);
    }
    /// The nearest double.
    constexpr operator double() const { return real_; }
    // NOLINTEND(google-explicit-constructor)

    /// Whether it was written as an integer, as 2 is and 2.0 is not. An op may choose its result's type by that.
    bool is_integer() const { return integer_.has_value(); }
    /// Its value, if an i64 holds that exactly.
    std::optional<std::int64_t> whole() const;

private:
    double real_ = 0;
    std::optional<std::int64_t> integer_{};
};

}  // namespace quern
