// `sum_rows` undoes get_rows, gather and top_k for their gradients. It takes rows[batch, count, columns], their
// indices[batch, count] and the order that sorts those, which makes each sum run the same way every time.
#include <limits>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"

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
        fail<GraphError>("the rows are {}, but must be f32[batch, count, columns]", rows.to_string());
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

}  // namespace

Value sorting_order(const Value& indices) { return argsort(as_type(indices, i32)); }

Value sum_rows(const Value& rows, const Value& indices, const Shape& table, int batch_axes) {
    const auto axes = std::span(table);
    const Size batch = count_of(axes.first(batch_axes)),
               count = count_of(std::span(indices.shape()).subspan(batch_axes));
    const Value lists = reshape(indices, {batch, count});
    const Value flat = reshape(rows, {batch, count, count_of(axes.subspan(batch_axes + 1))});
    return reshape(apply("sum_rows", {flat, lists, sorting_order(lists)},
                         Attributes::from(SumRowsAttributes{table[batch_axes]}), Location::current()),
                   table);
}

void add_scatter(OpRegistry& registry) {
    registry.add({.name = "sum_rows",
                  .infer = infer_sum_rows,
                  .reference = reference_sum_rows,
                  .access = dense_only,
                  .internal = true});
}

}  // namespace quern::detail
