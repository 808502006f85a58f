#include "graph/src/ir/size_solver.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace quern::detail {
namespace {

/// The least or the greatest value of `ranges[which]` at which the equation may hold. It halves the range, and passes
/// over each half for which the size's bounds leave the value out.
std::optional<std::int64_t> outermost_solution(const SizeEquation& equation, std::vector<SymbolRange> ranges,
                                               std::size_t which, bool greatest) {
    // A size that rises and falls, as a remainder does, may have bounds that rule nothing out.
    constexpr int most_halvings = 4096;
    std::vector pending{ranges[which].bounds};
    for (int halvings = 0; !pending.empty(); ++halvings) {
        const auto [low, high] = ranges[which].bounds = pending.back();
        pending.pop_back();
        const Bounds size = bounds_within(equation.size, ranges);
        if (equation.value < size.min || equation.value > size.max) continue;
        if (low == high || halvings >= most_halvings) return greatest ? high : low;
        const std::int64_t middle = low + (high - low) / 2;
        const Bounds lower{low, middle}, upper{middle + 1, high};
        pending.push_back(greatest ? lower : upper);
        pending.push_back(greatest ? upper : lower);
    }
    return {};
}

}  // namespace

SizeSolver::SizeSolver(std::span<const Binding> known) {
    for (const auto& [symbol, value] : known) ranges_[symbol] = {value, value};
}

Bounds SizeSolver::range_of(const Symbol& symbol) const {
    const auto found = ranges_.find(symbol.id);
    return found == ranges_.end() ? symbol.bounds : found->second;
}

SizeSolver::Outcome SizeSolver::narrow(const SizeEquation& equation) {
    if (equation.size.is_constant()) return equation.size == equation.value ? Outcome::unchanged : Outcome::impossible;
    std::vector<SymbolRange> ranges;
    for (const Symbol& symbol : symbols_in(equation.size)) ranges.push_back({symbol.id, range_of(symbol)});
    Outcome outcome = Outcome::unchanged;
    for (std::size_t which = 0; which < ranges.size(); ++which) {
        const auto least = outermost_solution(equation, ranges, which, false),
                   greatest = outermost_solution(equation, ranges, which, true);
        if (!least || !greatest) return Outcome::impossible;
        auto& [symbol, bounds] = ranges[which];
        if (*least == bounds.min && *greatest == bounds.max) continue;
        ranges_[symbol] = bounds = {*least, *greatest};
        outcome = Outcome::narrowed;
    }
    return outcome;
}

const SizeEquation* SizeSolver::solve(std::span<const SizeEquation> equations) {
    // A round for each equation lets a value pass through them all. Ranges that still shrink then do so by small steps.
    constexpr std::size_t spare_rounds = 16;
    const auto before = ranges_;
    bool narrowed = true;
    for (std::size_t round = 0; std::exchange(narrowed, false) && round < equations.size() + spare_rounds; ++round)
        for (const SizeEquation& equation : equations) {
            const Outcome outcome = narrow(equation);
            narrowed = narrowed || outcome == Outcome::narrowed;
            if (outcome != Outcome::impossible) continue;
            ranges_ = before;
            return &equation;
        }
    return nullptr;
}

}  // namespace quern::detail
