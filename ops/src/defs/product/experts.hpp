// The ops that fusion makes of a mixture of experts.
#pragma once

#include "ops/src/defs/product/product.hpp"

namespace quern::detail {

/// `choose_experts` takes scores[..., experts] in f32. Its outputs are the ids of the `used` best, as `top_k` gives
/// them, and their shares: their scores, after all that the other fields ask for.
struct ChoiceAttributes {
    /// A kernel keeps a token's scores in local memory or in registers.
    static constexpr std::int64_t most_experts = 1024, most_used = 32;
    /// How a token's shares are brought to a sum of one.
    enum class Normalizing : std::uint8_t { none, softmax, division };

    int used = 1;
    /// Whether the scores go through a softmax first.
    bool softmaxed = false;
    /// Whether a bias for each expert counts toward the choice. It does not toward the shares.
    bool biased = false;
    Normalizing normalizing = Normalizing::none;
    /// Is added to the sum that divides the shares.
    float division_eps = 0;
    /// The shares are then multiplied by this, and if `scaled`, by a number for each expert.
    float factor = 1;
    bool scaled = false;

    void fields(auto visit) {
        visit("used", used), visit("softmaxed", softmaxed), visit("biased", biased), visit("normalizing", normalizing);
        visit("division_eps", division_eps), visit("factor", factor), visit("scaled", scaled);
    }

    bool has_plain_shares() const { return normalizing == Normalizing::none && factor == 1 && !scaled; }
};

template <class T>
struct ChoiceInputs {
    const T *scores{}, *bias{}, *scales{};
    void each(const ChoiceAttributes& form, auto visit) {
        visit(scores, true), visit(bias, form.biased), visit(scales, form.scaled);
    }
};

/// `mul_mat_id_and_choice` is `choose_experts`, and a product with those experts. Its inputs are the product's, with
/// the choice's in place of the ids. Its outputs are the product's one, the ids and the shares.
struct ChoosingProductAttributes : ProductAttributes {
    ChoiceAttributes choice{};
    void fields(auto visit) { ProductAttributes::fields(visit), choice.fields(visit); }

    template <class T>
    std::vector<T> choice_inputs(const std::vector<T>& inputs) const {
        return {inputs.begin() + static_cast<std::ptrdiff_t>(first_operand(1)), inputs.end()};
    }
    template <class T>
    std::vector<T> product_inputs(std::vector<T> inputs, const T& ids) const {
        inputs.erase(inputs.begin() + static_cast<std::ptrdiff_t>(first_operand(1)), inputs.end());
        inputs.push_back(ids);
        return inputs;
    }
};

/// The two parts of such a call.
struct ChoosingCall {
    explicit ChoosingCall(const Call& call);

    Call choice, product;
};

/// `mul_mat_id_and_sum` is a product with one output, and the sum of each token's rows of that, each times its share.
struct SummedProductAttributes : ProductAttributes {
    /// Whether there is an addend, of the result's shape.
    bool added = false;
    void fields(auto visit) { ProductAttributes::fields(visit), visit("sum_added", added); }
};

/// There is a share for each id. The shares and the addend are dense f32.
template <class T>
struct SummedProductInputs : ProductInputs<T> {
    const T *shares{}, *addend{};
    void each(const SummedProductAttributes& form, auto visit) {
        ProductInputs<T>::each(form, visit);
        visit(shares, true), visit(addend, form.added);
    }
};

/// Adds the three, from the definition of `mul_mat_id`.
void add_expert_ops(OpRegistry& registry, const OpDefinition& product);

}  // namespace quern::detail
