#include "ops/src/defs/product/product.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/image/patches.hpp"
#include "ops/src/defs/product/experts.hpp"
#include "ops/src/defs/product/product_and_norm.hpp"
#include "ops/src/defs/product/residual_and_product.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

TensorType routed_type(const TensorType& x, const TensorType& w, const TensorType& ids) {
    const auto demand = [&](bool holds, std::string_view rule) {
        if (!holds) fail<GraphError>("x is {}, w is {} and the ids are {}; {}", x, w, ids, rule);
    };
    expect_float("x", x, 1);
    expect_indices("the ids", ids);
    demand(!is_integer(w.type) && w.rank() == 3, "w must be [experts, rows, columns] of floats or blocks");
    demand(w.shape[0].is_constant() && w.shape[0].value() > 0, "the number of experts must be fixed and positive");
    demand(x.shape.back() == w.shape.back(), "the last axes of x and w must match");
    demand(ids.rank() > 0, "the ids need an axis of choices");
    Shape rows(x.shape.begin(), x.shape.end() - 1);
    if (x.rank() == ids.rank()) rows.push_back(ids.shape.back());
    if (!rows.empty() && rows.back() == 1) rows.back() = ids.shape.back();
    demand(rows == ids.shape, "x must have a row for each token, or one for each id");
    rows.push_back(w.shape[1]);
    return {f32, rows};
}

TensorType product_type(const TensorType& x, const TensorType& w) {
    const auto mismatch = [&](std::string_view reason) { fail<GraphError>("x is {} but w is {}; {}", x, w, reason); };
    if (is_quantized(x.type)) mismatch("only w may be quantized, so the operands may be swapped");
    expect_float("x", x, 1);
    if (is_integer(w.type) || w.rank() < 2) mismatch("w must be a matrix of floats or blocks");
    if (x.shape.back() != w.shape.back()) mismatch("their last axes must match");
    TensorType y{f32, x.shape};
    y.shape.back() = w.shape[w.rank() - 2];
    if (w.rank() == 2) return y;

    if (x.rank() < 2) mismatch("a batch of matrices needs x to have an axis of tokens");
    if (w.rank() > x.rank()) y.shape.insert(y.shape.begin(), w.rank() - x.rank(), 1);
    const auto divides = [](const Size& a, const Size& b) {
        return a == b || (a.is_constant() && a.value() > 0 && b.is_multiple_of(a.value()));
    };
    for (int back = 3; back <= w.rank(); ++back) {
        Size& size = y.shape[y.rank() - back];
        const Size& other = w.shape[w.rank() - back];
        if (divides(size, other)) size = other;
        if (!divides(other, size)) mismatch("each batch axis of one must be a whole multiple of the other's");
    }
    return y;
}

std::vector<TensorType> infer(Inference& call) {
    const auto form = call.attributes.as<ProductAttributes>();
    const auto in = expect_named_inputs<ProductInputs>(form, call);
    if (!is_float(form.result)) fail<GraphError>("the result must be of floats, not {}", name_of(form.result));
    if (form.has_patches() && (form.normed || in.weights.at(0)->rank() != 2))
        fail<GraphError>("a product of patches takes matrices, and no norm");
    const TensorType x = form.has_patches() ? type_of_patches(call, *in.x) : *in.x;
    std::vector<TensorType> outputs(form.outputs());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        outputs[i] = form.routed ? routed_type(x, *in.weights.at(i), *in.ids) : product_type(x, *in.weights.at(i));
        outputs[i].type = form.result;
        for (int k = 0; k < form.operands; ++k) {
            const TensorType& operand = *in.operands[i * form.operands + k];
            expect_type("an operand", operand, {in.operands[k]->type, operand.shape});
            const bool is_table = form.routed && form.is_by_expert(k);
            expect_broadcast("an operand", operand,
                             is_table ? Shape{in.weights[i]->shape[0], 1, outputs[i].shape.back()} : outputs[i].shape);
        }
    }
    return outputs;
}

/// The number of the matrix of `operand` that goes into matrix `batch` of a result of this shape.
std::int64_t matrix_in(const Extents& operand, const Extents& result, std::int64_t batch) {
    std::int64_t matrix = 0, stride = 1;
    for (std::size_t back = 3; back <= operand.size(); ++back) {
        const std::int64_t size = result[result.size() - back], own = operand[operand.size() - back];
        matrix += batch % size / (size / own) * stride;
        batch /= size, stride *= own;
    }
    return matrix;
}

void reference_plain_product(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto in = named_inputs<ProductInputs>(attributes.as<ProductAttributes>(), inputs);
    const HostArray &x = *in.x, &w = *in.weights[0];
    HostArray& y = outputs[0];
    const std::int64_t columns = x.shape.back(), rows = y.shape.back();
    for (std::int64_t i = 0; i < std::ssize(y.values); ++i) {
        std::int64_t token = i / rows, row = i % rows;
        if (in.ids != nullptr) {
            const auto expert = static_cast<std::int64_t>(in.ids->values[token]);
            if (expert < 0 || expert >= w.shape[0])
                fail<ArgumentError>("the id {} is not one of the experts of {}", expert, describe(w.type, w.shape));
            row += expert * rows;
            if (std::ssize(x.values) != std::ssize(in.ids->values) * columns) token /= in.ids->shape.back();
        } else if (w.shape.size() > 2) {
            const std::int64_t tokens = y.shape[y.shape.size() - 2];
            row += matrix_in(w.shape, y.shape, token / tokens) * rows;
            token = matrix_in(x.shape, y.shape, token / tokens) * tokens + token % tokens;
        }
        const auto first = x.values.begin() + token * columns;
        y.values[i] = std::inner_product(first, first + columns, w.values.begin() + row * columns, 0.0);
    }
}

std::vector<Value> decompose_product(const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto form = attributes.as<ProductAttributes>();
    const auto in = named_inputs<ProductInputs>(form, inputs);
    Value x = form.normed ? decomposed_norm(form.norm.centered ? "layer_norm" : "rms_norm", form.norm, in) : *in.x;
    if (form.has_patches()) x = apply("patches", {x}, form.patches);
    const auto times = [&](const Value* w) { return form.routed ? mul_mat_id(x, *w, *in.ids) : mul_mat(x, *w); };
    const auto picked_from = [&](const Value& table) {
        return get_rows(reshape(table, {table.size(0), table.size(2)}), *in.ids);
    };
    std::vector<Value> outputs;
    auto operand = in.operands.begin();
    for (int output = 0; output < form.outputs(); ++output) {
        std::vector terms{times(in.weights[output])};
        if (form.paired) terms.push_back(times(in.weights[1]));
        for (int k = 0; k < form.operands; ++k, ++operand)
            terms.push_back(form.is_by_expert(k) ? picked_from(**operand) : **operand);
        outputs.push_back(as_type(Expression(form.epilogue).applied_to(terms), form.result));
    }
    return outputs;
}

Access access(const Attributes& attributes, std::size_t input) {
    return input < attributes.as<ProductAttributes>().first_weight() ? Access::rows : Access::dense;
}

bool is_weight(const Attributes& attributes, std::size_t input) {
    const auto form = attributes.as<ProductAttributes>();
    return input >= form.first_weight() && input < form.first_operand(0);
}

Size flops(const Call& call) {
    Size results = 0;
    for (const auto& y : call.outputs) results = results + count_of(y.shape);
    const auto form = call.attributes.as<ProductAttributes>();
    return results * call.inputs[form.first_weight()].shape.back() * (form.paired ? 4 : 2);
}

}  // namespace

/// As if no two choices met in one expert before all had one.
Size detail::expert_bytes_read(const Call& call, std::size_t input, const Size& all) {
    const auto form = call.attributes.as<ProductAttributes>();
    const auto in = named_inputs<ProductInputs>(form, call.inputs);
    if (std::ranges::count(in.weights, &call.inputs[input]) == 0) return all;
    const Size& experts = in.weights[0]->shape[0];
    return all / experts * min(in.ids->count(), experts);
}

void detail::add_products(OpRegistry& registry) {
    const Reference reference = reference_of<ProductAttributes>(reference_plain_product, decompose_product);
    OpDefinition op{.name = "mul_mat",
                    .infer = infer,
                    .reference = reference,
                    .access = access,
                    .flops = flops,
                    .gradient = for_each_input(mul_mat_gradient),
                    .traits = OpTraits{.tokens = [](const auto& inputs) { return rows_of(inputs[0].shape); },
                                       .reads_tiles = is_weight,
                                       .decomposition = decompose_product}};
    registry.add(op);
    registry.add(define_product_and_norm(op));
    registry.add(define_residual_and_product(op));

    // A pass puts it in place of a `mul_mat` whose w is not a weight.
    registry.add({.name = "mul_mat_strided",
                  .infer = infer,
                  .reference = reference,
                  .access = [](const Attributes&, std::size_t i) { return i < 2 ? Access::strided : Access::dense; },
                  .flops = flops,
                  .traits = OpTraits{.decomposition = decompose_product, .internal = true}});

    op.name = "mul_mat_id";
    op.gradient = mul_mat_id_gradient;
    OpTraits& traits = op.traits.to_change();
    traits.tokens = [](const auto& inputs) { return rows_of(inputs.back().shape); };
    traits.bytes_read = expert_bytes_read;
    traits.tiled_rank = 3;
    registry.add(op);
    add_expert_ops(registry, op);
}

Value mul_mat(const Value& x, const Value& w, Location where) { return apply("mul_mat", {x, w}, {}, where); }

Value mul_mat_id(const Value& x, const Value& w, const Value& ids, Location where) {
    return apply("mul_mat_id", {x, w, ids}, ProductAttributes{.routed = true}, where);
}

Value add_id(const Value& x, const Value& biases, const Value& ids, Location where) {
    Shape shape = ids.shape();
    if (biases.rank() == 2) shape.push_back(biases.size(1));
    if (biases.rank() != 2 || x.shape() != shape) {
        reject(where, "add_id",
               "x is {}, the biases are {} and the ids are {}; x must have a row of biases for each id",
               x.tensor_type(), biases.tensor_type(), ids.tensor_type());
    }
    return as_type(add(x, get_rows(biases, ids, where), where), x.type(), where);
}

Value out_prod(const Value& a, const Value& b, Location where) {
    const auto demand = [&](bool holds, std::string_view rule) {
        if (holds) return;
        reject(where, "out_prod", "a is {} and b is {}; {}", a.tensor_type(), b.tensor_type(), rule);
    };
    demand(!is_integer(a.type()) && !is_integer(b.type()), "they must be floats or blocks");
    demand(a.rank() == 1 ? b.rank() == 1 : a.rank() > 1 && b.rank() > 1 && a.size(-2) == b.size(-2),
           "they must be two vectors, or have the same number of rows");
    const auto columns_as_rows = [&](const Value& x) {
        const Value floats = is_quantized(x.type()) ? cast(x, f32, where) : x;
        return x.rank() == 1 ? reshape(floats, {x.size(0), 1}, where) : transpose(floats, -2, -1, where);
    };
    return mul_mat(columns_as_rows(a), columns_as_rows(b), where);
}

}  // namespace quern
