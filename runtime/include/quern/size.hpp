#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace quern {

/// The values that a symbol may take, both ends included.
struct Bounds {
    std::int64_t min = 1;
    std::int64_t max = 0;
};

namespace detail {
struct Polynomial;
}

/// A whole number, or an expression of symbols. Sums and products are kept in one normal form, so
/// `2 * (a + b) == b + 2 * a + b`.
class Size {
public:
    /// A constant. `Graph::symbol` makes the other kind.
    Size(std::int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
    /// `tokens * 0.5` would be zero. Write `tokens / 2`.
    Size(std::floating_point auto) = delete;

    /// Whether it depends on no symbol.
    bool is_constant() const { return !terms_; }
    /// The number itself. Throws a GraphError if it depends on a symbol.
    std::int64_t value() const;
    /// Limits that hold for all values of the symbols, though they may not be reached.
    std::int64_t min() const;
    std::int64_t max() const;
    /// Whether the expression shows it to be a multiple for all values of the symbols.
    bool is_multiple_of(std::int64_t divisor) const;
    /// As "past + tokens".
    std::string to_string() const;

    friend Size operator+(const Size& a, const Size& b);
    friend Size operator-(const Size& a, const Size& b);
    friend Size operator*(const Size& a, const Size& b);
    friend Size operator/(const Size& a, const Size& b);
    friend Size min(const Size& a, const Size& b);
    /// Whether the two have the same normal form.
    friend bool operator==(const Size& a, const Size& b);

private:
    friend struct detail::Polynomial;
    struct Factor;
    struct Term;
    explicit Size(Factor factor);
    explicit Size(std::vector<Term> terms);
    std::vector<Term> all_terms() const;

    std::int64_t constant_ = 0;
    std::shared_ptr<const std::vector<Term>> terms_;
};

/// Sums, differences and products of sizes.
Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
/// Rounds down. The divisor must be positive.
Size operator/(const Size& a, const Size& b);
/// The lesser in each run.
Size min(const Size& a, const Size& b);

/// The sizes of a value's axes, outermost first.
using Shape = std::vector<Size>;
/// A shape without symbols.
using Extents = std::vector<std::int64_t>;

/// The most axes that a tensor can have.
inline constexpr int max_rank = 6;

}  // namespace quern
