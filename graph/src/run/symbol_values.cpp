#include "graph/src/run/symbol_values.hpp"

#include <algorithm>
#include <array>

#include "quern/error.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {

SymbolValues::SymbolValues(std::vector<Symbol> symbols, const std::vector<ValueData>& values)
    : symbols_(std::move(symbols)), values_(values) {
    bindings_.reserve(symbols_.size());
}

void SymbolValues::bind(const Symbol& symbol, std::int64_t value) {
    if (value < symbol.bounds.min || value > symbol.bounds.max)
        fail<ArgumentError>("'{}' cannot be {}: its bounds are {} and {}", symbol.name, value, symbol.bounds.min,
                            symbol.bounds.max);
    const auto known = std::ranges::find(set_bindings_, symbol.id, &Binding::symbol);
    (known == set_bindings_.end() ? set_bindings_.emplace_back() : *known) = {symbol.id, value};
    is_stale_ = true;
}

void SymbolValues::bind_by_count(const ValueData& input, std::int64_t count) {
    const Size size = input.type.count();
    const auto symbols = symbols_in(size);
    const auto misfit = [&](std::string_view reason) {
        fail<ArgumentError>("the input '{}' is {}, but {} values were given{}", input.name, input.type, count, reason);
    };
    if (count > size.max() && symbols.size() == 1)
        misfit(fmt::format("; '{}' is at most {}", symbols[0].name, symbols[0].bounds.max));
    if (count > size.max() || (symbols.empty() && count != size.value())) misfit("");
    if (symbols.size() != 1) return;

    const Symbol& symbol = symbols[0];
    const auto known = std::ranges::find(set_bindings_, symbol.id, &Binding::symbol);
    if (known != set_bindings_.end() && evaluate(size, set_bindings_) == count) return;
    SizeSolver solver({});
    if (solver.solve(std::array{SizeEquation{size, count}}) != nullptr)
        misfit(fmt::format(", which fits no '{}' from {} to {}", symbol.name, symbol.bounds.min, symbol.bounds.max));
    if (const auto [least, greatest] = solver.range_of(symbol); least == greatest)
        bind(symbol, least);
    else if (known != set_bindings_.end())
        set_bindings_.erase(known);
}

void SymbolValues::set(const Size& symbol, std::int64_t value) {
    const auto known = std::ranges::find_if(symbols_, [&](const Symbol& own) { return size_of(own) == symbol; });
    if (known == symbols_.end()) fail<ArgumentError>("cannot set {}: it is not a symbol of the plan's graph", symbol);
    bind(*known, value);
}

void SymbolValues::note_values(int input, std::int64_t count, bool is_used) {
    bind_by_count(values_[input], count);
    given_[input] = {is_used ? Given::Kind::values : Given::Kind::unused_values, count};
    is_stale_ = true;
}

void SymbolValues::note_tensor(int input, const Tensor& tensor) {
    if (tensor.count() <= values_[input].type.count().max()) bind_by_count(values_[input], tensor.count());
    given_[input] = {Given::Kind::tensor, tensor.count(), tensor.shape()};
    is_stale_ = true;
}

void SymbolValues::fill_gaps(SizeSolver& solver) const {
    // A tensor may be larger than its input, and nothing checks an input that is not used.
    for (const Given::Kind kind : {Given::Kind::tensor, Given::Kind::unused_values})
        for (const auto& [input, given] : given_) {
            if (given.kind != kind) continue;
            const TensorType& type = values_[input].type;
            std::vector<SizeEquation> axes;
            if (type.shape.size() == given.shape.size())
                for (int axis = 0; axis < type.rank(); ++axis) axes.push_back({type.shape[axis], given.shape[axis]});
            if (axes.empty() || solver.solve(axes) != nullptr)
                solver.solve(std::array{SizeEquation{type.count(), given.count}});
        }
}

void SymbolValues::infer() {
    std::vector<SizeEquation> equations;
    std::vector<const ValueData*> sources;
    for (const auto& [input, given] : given_) {
        if (given.kind != Given::Kind::values) continue;
        equations.push_back({values_[input].type.count(), given.count});
        sources.push_back(&values_[input]);
    }

    SizeSolver solver(set_bindings_);
    if (const SizeEquation* unmet = solver.solve(equations)) {
        const ValueData& input = *sources[unmet - equations.data()];
        fail<ArgumentError>("the input '{}' was given {} values, but is {}{}", input.name, unmet->value, input.type,
                            describe());
    }
    fill_gaps(solver);
    solver.solve(equations);

    bindings_.clear();
    for (const Symbol& symbol : symbols_)
        if (const auto [least, greatest] = solver.range_of(symbol); least == greatest)
            bindings_.push_back({symbol.id, least});
    for (std::size_t i = 0; i < equations.size(); ++i)
        for (const Symbol& symbol : symbols_in(equations[i].size))
            if (const auto [least, greatest] = solver.range_of(symbol); least != greatest)
                fail<ArgumentError>(
                    "the symbol '{}' has no value, and the {} values of the input '{}', which is {}, do not settle "
                    "it{}; give it one with `Plan::set`",
                    symbol.name, equations[i].value, sources[i]->name, sources[i]->type, describe());
}

void SymbolValues::settle() {
    if (!is_stale_) return;
    bindings_ = set_bindings_;
    if (bindings_.size() != symbols_.size()) infer();
    is_stale_ = false;
}

std::string SymbolValues::describe() const {
    std::vector<std::string> parts;
    parts.reserve(bindings_.size());
    for (const auto& [symbol, value] : bindings_)
        parts.push_back(fmt::format("{} = {}", std::ranges::find(symbols_, symbol, &Symbol::id)->name, value));
    return parts.empty() ? "" : ", with " + join(parts, " and ");
}

}  // namespace quern::detail
