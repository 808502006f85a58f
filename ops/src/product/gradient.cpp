// The gradients of mul_mat.
#include "ops/src/gradient.hpp"

#include "ops/src/definition.hpp"
#include "ops/src/product/product.hpp"

namespace quern::detail {
namespace {

Value as_matrix(const Value& x) { return x.rank() == 2 ? x : reshape(x, {rows_of(x.shape()), x.size(-1)}); }

/// Adds up the neighbouring matrices of a batch that shared one of the operand's.
Value sum_shared_matrices(Value batch, const Value& operand) {
    for (int back = 3; back <= operand.rank(); ++back)
        if (const Size own = operand.size(-back), size = batch.size(-back); own != size && own != 1)
            batch = sum_copies(batch, batch.rank() - back, own, size / own, 1);
    return batch;
}

}  // namespace

Value mul_mat_gradient(const Backward& call, std::size_t input) {
    const Value &x = call.inputs[0], &w = call.inputs[1], &g = call.gradients[0];
    if (input == 0) return sum_shared_matrices(mul_mat(g, transpose(w)), x);
    return w.rank() == 2 ? out_prod(as_matrix(g), as_matrix(x)) : sum_shared_matrices(out_prod(g, x), w);
}

}  // namespace quern::detail
