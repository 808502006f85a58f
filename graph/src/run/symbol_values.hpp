#pragma once

#include "graph/src/ir/graph_data.hpp"
#include "graph/src/ir/size_solver.hpp"

namespace quern::detail {

/// The values of a plan's symbols: those that its caller has set, and those that follow from the sizes of its inputs.
class SymbolValues {
public:
    /// Inputs are known by their places in `values`, which must outlive this.
    SymbolValues(std::vector<Symbol> symbols, const std::vector<ValueData>& values);

    void set(const Size& symbol, std::int64_t value);
    /// These throw an ArgumentError if no run could have an input of that size.
    void note_values(int input, std::int64_t count, bool is_used);
    void note_tensor(int input, const Tensor& tensor);
    /// Works out what follows from all that. Throws an ArgumentError if the inputs disagree, or leave one of their
    /// symbols open.
    void settle();

    /// As of the last `settle`.
    const std::vector<Binding>& bindings() const { return bindings_; }
    /// The end of a message, as ", with tokens = 3 and past = 0".
    std::string describe() const;

private:
    /// What the caller has last given to an input.
    struct Given {
        enum class Kind : std::uint8_t { values, unused_values, tensor };
        Kind kind = Kind::values;
        std::int64_t count = 0;
        /// A tensor's.
        Extents shape{};
    };

    void bind(const Symbol& symbol, std::int64_t value);
    /// If the input has one symbol, its number of values sets that.
    void bind_by_count(const ValueData& input, std::int64_t count);
    /// Takes from tensors and unused inputs what they can tell without contradicting the solver.
    void fill_gaps(SizeSolver& solver) const;
    void infer();

    std::vector<Symbol> symbols_;
    const std::vector<ValueData>& values_;
    std::map<int, Given> given_;
    /// The symbols that have been set, or that were an input's only one.
    std::vector<Binding> set_bindings_;
    /// Those and the ones that follow from them.
    std::vector<Binding> bindings_;
    bool is_stale_ = true;
};

}  // namespace quern::detail
