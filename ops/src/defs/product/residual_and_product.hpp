// `residual_and_mul_mat` is a product whose x is a sum: the RMS norm of a branch, and the residual that it joins. Its
// inputs are the product's, with the branch in x's place, and then the branch's gain and the residual. Its outputs are
// the product's, and then the sum if it keeps that for others.
#pragma once

#include "ops/src/defs/product/product.hpp"

namespace quern::detail {

struct ResidualAndProductAttributes : ProductAttributes {
    NormAttributes branch_norm{.added = true};
    bool keeps_sum = false;

    void fields(auto visit) {
        ProductAttributes::fields(visit);
        visit("branch_eps", branch_norm.eps), visit("branch_gain", branch_norm.gain);
        visit("branch_sum_factor", branch_norm.sum_factor), visit("keeps_sum", keeps_sum);
    }
};

template <class T>
struct ResidualAndProductInputs : ProductInputs<T> {
    const T *branch_gain{}, *residual{};
    void each(const ResidualAndProductAttributes& form, auto visit) {
        ProductInputs<T>::each(form, visit);
        visit(branch_gain, form.branch_norm.gain), visit(residual, true);
    }
};

/// From the definition of `mul_mat`.
OpDefinition define_residual_and_product(OpDefinition product);

}  // namespace quern::detail
