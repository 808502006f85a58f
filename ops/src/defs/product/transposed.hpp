// The products of a backward pass that read a matrix across its rows, as it lies and without expanding it.
#pragma once

#include "quern/value.hpp"

namespace quern::detail {

/// g·w, where `mul_mat` gives x·wᵀ. g has the shape of that result.
Value mul_mat_transposed(const Value& g, const Value& w);
/// The same for `mul_mat_id`, with a row for each choice. `order` sorts the flattened ids.
Value mul_mat_id_transposed(const Value& g, const Value& w, const Value& ids, const Value& order);
/// The gradient of `mul_mat_id`'s weight.
Value expert_gradients(const Value& g, const Value& x, const Value& ids, const Value& order, const Size& experts);

}  // namespace quern::detail
