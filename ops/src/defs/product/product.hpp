// `mul_mat` and `mul_mat_id`, with all that fusion can add to them. Every variant takes every form, but
// that it may decline patches.
#pragma once

#include "ops/src/defs/image/windows.hpp"
#include "ops/src/defs/rows/rows.hpp"
#include "quern/op_registry.hpp"

namespace quern::detail {

struct ProductAttributes {
    static constexpr int most_weights = 3, most_operands = 5;

    /// Whether x goes through `norm` first.
    bool normed = false;
    NormAttributes norm{};
    /// Weights of one type that multiply the same x. Each has its own output, unless they are paired.
    int weights = 1;
    /// Two weights of one shape whose products meet in the epilogue, as a gate's do.
    bool paired = false;
    /// An Expression of the product, or the two that are paired, and then of the operands.
    std::string epilogue = "$0";
    /// Each is of floats, and has the output's shape or that of one of its rows, or one value in place of each row.
    /// All outputs have the same types.
    int operands = 0;
    /// A bit for each operand that is a table[experts, 1, rows or 1], from which each id picks its row.
    int expert_operands = 0;
    /// Whether this is `mul_mat_id`.
    bool routed = false;
    /// With a window, the product is a convolution: its tokens are the patches of x[images, height, width, channels],
    /// as ops/src/defs/image/patches.hpp has them. Such a product has no norm, and matrices as its weights.
    WindowAttributes patches{};
    /// The type of the outputs. The epilogue is computed in f32, and then rounded.
    Type result = f32;

    void fields(auto visit) {
        norm.fields(visit);
        visit("normed", normed), visit("weights", weights), visit("paired", paired);
        visit("epilogue", epilogue), visit("operands", operands), visit("routed", routed), visit("result", result);
        visit("expert_operands", expert_operands);
        visit("window", patches.window), visit("stride", patches.stride);
        visit("padding", patches.padding), visit("dilation", patches.dilation);
    }

    bool has_patches() const { return !patches.window.empty(); }
    bool is_by_expert(int operand) const { return (expert_operands >> operand & 1) != 0; }
    /// Whether anything happens to the sums.
    bool has_epilogue() const { return epilogue != "$0" || operands > 0 || result != f32; }
    bool is_plain() const { return !normed && weights == 1 && !has_epilogue() && !has_patches(); }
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

/// For profiles: of `all` the bytes of an input of `mul_mat_id`, those that the call touches.
Size expert_bytes_read(const Call& call, std::size_t input, const Size& all);

Value mul_mat_gradient(const Backward& call, std::size_t input);
Gradients mul_mat_id_gradient(const Backward& call);

}  // namespace quern::detail
