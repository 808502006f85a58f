// Works the values of symbols out from sizes that are known.
#pragma once

#include <map>

#include "runtime/src/base/symbols.hpp"

namespace quern::detail {

/// The claim that a size has a value.
struct SizeEquation {
    Size size;
    std::int64_t value = 0;
};

/// What is known of some symbols, as a range for each. It never rules out a value that could meet the equations, so a
/// symbol with one value left has no other.
class SizeSolver {
public:
    explicit SizeSolver(std::span<const Binding> known);

    /// Narrows the ranges as far as the equations together allow. Returns the first that cannot be met, or null, and
    /// learns nothing if there is one.
    const SizeEquation* solve(std::span<const SizeEquation> equations);
    Bounds range_of(const Symbol& symbol) const;

private:
    enum class Outcome : std::uint8_t { unchanged, narrowed, impossible };
    Outcome narrow(const SizeEquation& equation);

    std::map<std::uint64_t, Bounds> ranges_;
};

}  // namespace quern::detail
