// `mul_mat` and `mul_mat_id`, with all that fusion can add to them. Every variant takes every form.
#pragma once

#include "ops/src/defs/rows/rows.hpp"
#include "quern/op_registry.hpp"

namespace quern::detail {

struct ProductAttributes {
    static constexpr int most_weights = 3, most_operands = 3;

    /// Whether x goes through `norm` first.
    bool normed = false;
    NormAttributes norm{};
    /// Weights of one type that multiply the same x. Each has its own output, unless they are paired.
    int weights = 1;
    /// Two weights of one shape whose products meet in the epilogue, as a gate's do.
    bool paired = false;
    /// An Expression of the product, or the two that are paired, and then of the operands.
    std::string epilogue = "$0";
    /// Each is f32, and has the output's shape or that of one of its rows.
    int operands = 0;
    /// Whether this is `mul_mat_id`.
    bool routed = false;

    void fields(auto visit) {
        norm.fields(visit);
        visit("normed", normed), visit("weights", weights), visit("paired", paired);
        visit("epilogue", epilogue), visit("operands", operands), visit("routed", routed);
    }

    bool is_plain() const { return !normed && weights == 1 && epilogue == "$0" && operands == 0; }
    int outputs() const { return paired ? 1 : weights; }
    /// For those who are asked about an input by its number.
    std::size_t first_weight() const { return 1 + (norm.gain ? 1 : 0) + (norm.bias ? 1 : 0); }
    std::size_t first_operand(int output) const {
        return first_weight() + weights + static_cast<std::size_t>(output) * operands;
    }
};

template <class T>
struct ProductInputs : NormInputs<T> {
    /// The operands are the epilogue's, for each output in turn.
    std::vector<const T*> weights, operands;
    const T* ids{};
    void each(const ProductAttributes& form, auto visit) {
        NormInputs<T>::each(form.norm, visit);
        visit(weights, form.weights), visit(operands, form.operands * form.outputs()), visit(ids, form.routed);
    }
};

Value mul_mat_gradient(const Backward& call, std::size_t input);
Gradients mul_mat_id_gradient(const Backward& call);

}  // namespace quern::detail
