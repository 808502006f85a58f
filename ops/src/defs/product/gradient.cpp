// The gradients of mul_mat and mul_mat_id.
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/defs/product/product.hpp"
#include "ops/src/defs/product/transposed.hpp"

namespace quern::detail {
namespace {

void expect_unfused(const Backward& call) {
    if (!call.attributes.as<ProductAttributes>().is_plain()) throw GraphError("a fused product has no gradient");
}

Value as_matrix(const Value& x) { return x.rank() == 2 ? x : reshape(x, {rows_of(x.shape()), x.size(-1)}); }

/// Adds up the neighbouring matrices of a batch that shared one of the operand's.
Value sum_shared_matrices(Value batch, const Value& operand) {
    for (int back = 3; back <= operand.rank(); ++back) {
        const Size& own = operand.size(-back);
        if (own != batch.size(-back) && own != 1)
            batch = sum_copies(batch, batch.rank() - back, own, batch.size(-back) / own, 1);
    }
    return batch;
}

}  // namespace

Value mul_mat_gradient(const Backward& call, std::size_t input) {
    const Value &x = call.inputs[0], &w = call.inputs[1], &g = call.gradients[0];
    expect_unfused(call);
    // A frozen weight may be quantized, and lie in tiles.
    if (input == 0)
        return sum_shared_matrices(
            call.wanted[1] && is_float(w.type()) ? mul_mat(g, transpose(w)) : mul_mat_transposed(g, w), x);
    return w.rank() == 2 ? out_prod(as_matrix(g), as_matrix(x)) : sum_shared_matrices(out_prod(g, x), w);
}

Gradients mul_mat_id_gradient(const Backward& call) {
    expect_unfused(call);
    const Value &x = call.inputs[0], &w = call.inputs[1], &ids = call.inputs[2], &g = call.gradients[0];
    const Value order = sorting_order(reshape(ids, {ids.tensor_type().count()}));
    Gradients parts(2);
    if (call.wanted[0]) {
        const Value of_choices = mul_mat_id_transposed(g, w, ids, order);
        parts[0] = x.rank() == ids.rank() ? sum(of_choices, {.axis = -2}) : of_choices;
    }
    if (call.wanted[1]) parts[1] = expert_gradients(g, x, ids, order, w.size(0));
    return parts;
}

}  // namespace quern::detail
