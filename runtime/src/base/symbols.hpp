// How graphs make symbols, and plans give them values.
#pragma once

#include <span>

#include "quern/size.hpp"

namespace quern::detail {

/// A size that is known only when a plan runs.
struct Symbol {
    std::uint64_t id = 0;
    std::string name;
    Bounds bounds;
};

/// The value of one symbol in one run.
struct Binding {
    std::uint64_t symbol = 0;
    std::int64_t value = 0;
};

/// The values that one symbol may still have.
struct SymbolRange {
    std::uint64_t symbol = 0;
    Bounds bounds;
};

Size size_of(const Symbol& symbol);
std::vector<Symbol> symbols_in(const Size& size);
std::int64_t evaluate(const Size& size, std::span<const Binding> bindings);
/// Symbols without a range have their own bounds.
Bounds bounds_within(const Size& size, std::span<const SymbolRange> ranges);
Size substituted(const Size& size, std::uint64_t symbol, const Size& replacement);

}  // namespace quern::detail
