// The two ops that cope with indices that repeat.
// `sum_rows` undoes get_rows, gather and top_k for their gradients. It takes rows[batch, count, columns], their
// indices[batch, count] and the order that sorts those, which makes each sum run the same way every time.
// `superseded` finds the indices of a `set_rows` that a later one repeats, so that the write can pass over their rows.
// It also checks them all, before any row is written.
#include <limits>
#include <unordered_set>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/indexing/indexing.hpp"

namespace quern::detail {
namespace {

struct SumRowsAttributes {
    Size table_rows{};
    void fields(auto visit) { visit("table_rows", table_rows); }
};

std::vector<TensorType> infer_sum_rows(Inference& call) {
    expect_inputs(call, 3);
    const TensorType &rows = call.inputs[0], &indices = call.inputs[1];
    if (rows.type != f32 || rows.rank() != 3)
        fail<GraphError>("the rows are {}, but must be f32[batch, count, columns]", rows);
    expect_indices("the indices", indices);
    expect_type("the tensor of indices", indices, {indices.type, {rows.shape[0], rows.shape[1]}});
    expect_type("the order", call.inputs[2], {i32, indices.shape});
    const Size table_rows = call.attributes.as<SumRowsAttributes>().table_rows;
    call.require(table_rows, std::numeric_limits<std::int32_t>::max(), "the table has too many rows to sort");
    return {{f32, {rows.shape[0], table_rows, rows.shape[2]}}};
}

void reference_sum_rows(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    const HostArray &rows = inputs[0], &indices = inputs[1];
    HostArray& table = outputs[0];
    const std::int64_t columns = rows.shape[2];
    for (std::int64_t row = 0; row < std::ssize(indices.values); ++row) {
        const std::int64_t index = checked_row(indices.integer(row), table.shape[1], table.type, table.shape);
        const std::int64_t target = row / rows.shape[1] * table.shape[1] + index;
        for (std::int64_t column = 0; column < columns; ++column)
            table.values[target * columns + column] += rows.values[row * columns + column];
    }
}

std::vector<TensorType> infer_superseded(Inference& call) {
    expect_indices("the indices", only_input(call));
    if (call.attributes.as<SupersededAttributes>().shape.empty()) throw GraphError("the table has no rows");
    return {{i8, call.inputs[0].shape}};
}

void reference_superseded(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto [type, shape] = attributes.as<SupersededAttributes>();
    const Extents table = evaluate(shape, {});
    std::unordered_set<std::int64_t> later;
    for (std::size_t i = inputs[0].values.size(); i-- > 0;)
        outputs[0].values[i] = later.insert(checked_row(inputs[0].integer(i), table[0], type, table)).second ? 0 : 1;
}

}  // namespace

Value sorting_order(const Value& indices) { return argsort(as_type(indices, i32)); }

Value sum_rows(const Value& rows, const Value& indices, const Shape& table, int batch_axes) {
    const auto axes = std::span(table);
    const Size batch = count_of(axes.first(batch_axes)),
               count = count_of(std::span(indices.shape()).subspan(batch_axes));
    const Value lists = reshape(indices, {batch, count});
    const Value flat = reshape(rows, {batch, count, count_of(axes.subspan(batch_axes + 1))});
    return reshape(apply("sum_rows", {flat, lists, sorting_order(lists)}, SumRowsAttributes{table[batch_axes]}), table);
}

void add_repeated_indices(OpRegistry& registry) {
    registry.add({.name = "superseded",
                  .infer = infer_superseded,
                  .reference = reference_superseded,
                  .access = any_strides,
                  .traits = OpTraits{.internal = true}});
    registry.add({.name = "sum_rows",
                  .infer = infer_sum_rows,
                  .reference = reference_sum_rows,
                  .access = dense_only,
                  .traits = OpTraits{.internal = true}});
}

}  // namespace quern::detail
