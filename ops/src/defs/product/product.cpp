#include "ops/src/defs/product/product.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops.hpp"

namespace quern {
namespace detail {

Product::Product(const Call& call)
    : ProductAttributes(call.attributes.as<ProductAttributes>()),
      call(call),
      x(call.inputs[0]),
      w(call.inputs[first_weight()]),
      tokens(routed         ? count_of(call.inputs.back().shape)
             : is_batched() ? x.shape[x.rank() - 2]
                            : rows_of(x.shape)),
      columns(x.shape.back()) {}

namespace {

Size pairs_in(const Product& product, int output, std::int64_t band_rows) {
    return ceil_div(product.call.outputs[output].shape.back(), product.paired ? band_rows : 2 * band_rows);
}

}  // namespace

Size Product::pairs(std::int64_t band_rows) const {
    Size count = 0;
    for (int output = 0; output < outputs(); ++output) count = count + pairs_in(*this, output, band_rows);
    return count;
}

void Product::pass_pairs(Launch& launch, std::int64_t band_rows) const {
    define_matrix(launch, w);
    for (int i = 0; i < weights; ++i) launch.pass(fmt::format("w{}", i), call.inputs[first_weight() + i].address);
    for (int i = 0; i < outputs(); ++i) {
        launch.pass(fmt::format("y{}", i), call.outputs[i].address)
            .pass(fmt::format("rows{}", i), call.outputs[i].shape.back());
        for (int k = 0; k < operands; ++k)
            launch.pass(fmt::format("operand{}_{}", k, i), call.inputs[first_operand(i) + k].address);
    }
    std::vector<std::string> inputs{"first"};
    if (paired) inputs.emplace_back("second");
    for (int k = 0; k < operands; ++k)
        inputs.push_back(fmt::format(
            "{}({})", rows_of(call.inputs[first_operand(0) + k].shape) == 1 ? "ROW_OPERAND" : "FULL_OPERAND", k));
    launch.define("OUTPUTS", outputs())
        .define("PAIRED", paired)
        .define("OPERANDS", operands)
        .define("BAND_ROWS", band_rows);
    launch.define("EPILOGUE", Expression(epilogue).code(inputs)).pass("tokens", tokens);
    pass_routes(launch);
}

void Product::pass_activations(Launch& launch) const {
    pass_x(launch, x);
    if (normed) pass_norm(launch, norm, call.inputs);
    const auto aligned = [](const Operand& input) { return has_aligned_rows(input, 4); };
    launch.define("NORMED", normed)
        .define("ALIGNED_X", std::ranges::all_of(std::span(call.inputs).first(first_weight()), aligned));
}

Operand Product::pass_normed_apart(Launch& launch, Workspace& workspace, std::vector<Launch>& launches) const {
    Operand result = x;
    if (normed) {
        result = dense_operand({f32, x.shape}, workspace.scratch(4 * count_of(x.shape).max()));
        Call of_norm = call;
        of_norm.outputs = {result};
        launches.push_back(norm_launch(of_norm, norm));
    }
    pass_x(launch, result);
    launch.define("NORMED", 0).define("ALIGNED_X", has_aligned_rows(result, 4));
    return result;
}

std::string Product::lacks_tiles(const Layout& layout) const {
    if (w.layout != layout) return "needs a weight that can be laid out in " + layout.to_string();
    if (routed && !w.shape[1].is_multiple_of(layout.tile_rows))
        return fmt::format("needs experts with a multiple of {} rows", layout.tile_rows);
    return columns == 0 ? "needs at least one column" : "";
}

namespace {

TensorType routed_type(const TensorType& x, const TensorType& w, const TensorType& ids) {
    const auto demand = [&](bool holds, std::string_view rule) {
        if (!holds)
            fail<GraphError>("x is {}, w is {} and the ids are {}; {}", x.to_string(), w.to_string(), ids.to_string(),
                             rule);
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
    const auto mismatch = [&](std::string_view reason) {
        fail<GraphError>("x is {} but w is {}; {}", x.to_string(), w.to_string(), reason);
    };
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
    expect_inputs(call, form.first_operand(form.outputs()) + (form.routed ? 1 : 0));
    if (form.routed) return {routed_type(call.inputs[0], call.inputs[form.first_weight()], call.inputs.back())};
    std::vector<TensorType> outputs;
    outputs.reserve(form.outputs());
    for (int i = 0; i < form.outputs(); ++i)
        outputs.push_back(product_type(call.inputs[0], call.inputs[form.first_weight() + i]));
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

void reference(const Attributes& attributes, const std::vector<HostArray>& inputs, std::vector<HostArray>& outputs) {
    const auto form = attributes.as<ProductAttributes>();
    const Expression epilogue(form.epilogue);
    const std::vector<double> x = form.normed ? reference_norm(form.norm, inputs) : inputs[0].values;
    const std::int64_t columns = inputs[0].shape.back();
    for (int output = 0; output < form.outputs(); ++output) {
        HostArray& y = outputs[output];
        const std::int64_t rows = y.shape.back();
        const auto dot = [&](const HostArray& w, std::int64_t token, std::int64_t row) {
            if (form.routed) {
                const HostArray& ids = inputs.back();
                const auto expert = static_cast<std::int64_t>(ids.values[token]);
                if (expert < 0 || expert >= w.shape[0])
                    fail<ArgumentError>("the id {} is not one of the experts of {}", expert, describe(w.type, w.shape));
                row += expert * rows;
                if (std::ssize(x) != std::ssize(ids.values) * columns) token /= ids.shape.back();
            } else if (w.shape.size() > 2) {
                const std::int64_t tokens = y.shape[y.shape.size() - 2];
                row += matrix_in(w.shape, y.shape, token / tokens) * rows;
                token = matrix_in(inputs[0].shape, y.shape, token / tokens) * tokens + token % tokens;
            }
            const auto first = x.begin() + token * columns;
            return std::inner_product(first, first + columns, w.values.begin() + row * columns, 0.0);
        };
        std::vector<double> terms;
        for (std::int64_t i = 0; i < std::ssize(y.values); ++i) {
            terms = {dot(inputs[form.first_weight() + output], i / rows, i % rows)};
            if (form.paired) terms.push_back(dot(inputs[form.first_weight() + 1], i / rows, i % rows));
            for (const auto& operand : std::span(inputs).subspan(form.first_operand(output), form.operands))
                terms.push_back(operand.values[i % std::ssize(operand.values)]);
            y.values[i] = epilogue.evaluate(terms);
        }
    }
}

Access access(const Attributes& attributes, std::size_t input) {
    const auto form = attributes.as<ProductAttributes>();
    if (input < form.first_weight()) return Access::rows;
    return input < form.first_operand(0) ? Access::any_layout : Access::dense;
}

Size flops(const Call& call) {
    const Product product(call);
    Size results = 0;
    for (const auto& y : call.outputs) results = results + count_of(y.shape);
    return results * product.columns * (product.paired ? 4 : 2);
}

/// As if no two choices met in one expert before all had one.
Size expert_bytes_read(const Call& call, std::size_t input, const Size& all) {
    const Product product(call);
    if (input < product.first_weight() || input >= product.first_operand(0)) return all;
    return all / product.w.shape[0] * min(product.tokens, product.w.shape[0]);
}

}  // namespace

void add_products(OpRegistry& registry) {
    OpDefinition op{.name = "mul_mat",
                    .infer = infer,
                    .reference = reference,
                    .access = access,
                    .tokens = [](const std::vector<TensorType>& inputs) { return rows_of(inputs[0].shape); },
                    .flops = flops,
                    .gradient = for_each_input(mul_mat_gradient)};
    for (const auto& family :
         {adreno_products(), cpu_products(), nvidia_products(), intel_products(), generic_products()})
        op.variants.insert(op.variants.end(), family.begin(), family.end());
    registry.add(op);

    registry.add({.name = "mul_mat_strided",
                  .infer = infer,
                  .reference = reference,
                  .variants = strided_products(),
                  .access = [](const Attributes&, std::size_t i) { return i < 2 ? Access::strided : Access::dense; },
                  .flops = flops,
                  .internal = true});

    op.name = "mul_mat_id";
    op.tokens = [](const std::vector<TensorType>& inputs) { return rows_of(inputs.back().shape); };
    op.bytes_read = expert_bytes_read;
    op.gradient = mul_mat_id_gradient;
    registry.add(op);
    set_traits(registry, "mul_mat_id", {.tiled_rank = 3});
    registry.add_composite("out_prod");
}

}  // namespace detail

Value mul_mat(const Value& x, const Value& w, Location where) { return detail::apply("mul_mat", {x, w}, {}, where); }

Value mul_mat_id(const Value& x, const Value& w, const Value& ids, Location where) {
    return detail::apply("mul_mat_id", {x, w, ids}, Attributes::from(detail::ProductAttributes{.routed = true}), where);
}

Value out_prod(const Value& a, const Value& b, Location where) {
    const auto demand = [&](bool holds, std::string_view rule) {
        if (holds) return;
        detail::reject(
            "out_prod",
            fmt::format("a is {} and b is {}; {}", a.tensor_type().to_string(), b.tensor_type().to_string(), rule),
            where);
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
