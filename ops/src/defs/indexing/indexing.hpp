#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// Decodes every row of the dense `matrix` into the float `output`.
Launch decode_launch(const Capabilities& device, const Operand& matrix, const Operand& output);
/// Rounds the float `rows` into `blocks`, which has their shape.
Launch encode_launch(const Capabilities& device, const Operand& rows, const Operand& blocks);
/// Throws a GraphError unless a device can round floats to the type.
void expect_writable(Type type);
/// For references: what a block type keeps of the values.
std::vector<double> rounded_to_blocks(Type type, const std::vector<double>& values);

/// Passes `indices` and `table_rows`, and lets the launch use `checked_index` from kernels/lib/index.cl.
void pass_indices(Launch& launch, Workspace& workspace, const Operand& indices, const Operand& table,
                  int batch_axes = 0);

/// Of `superseded`: the table that its indices are for.
struct SupersededAttributes {
    Type type = f32;
    Shape shape{};
    void fields(auto visit) { visit("type", type), visit("shape", shape); }
};
/// The planner gives a write of several rows the result of `superseded` as one more input. If the call has that input,
/// `checked_index` is then negative for a row that a later one replaces.
void pass_superseded(Launch& launch, const Call& call, std::size_t input);

}  // namespace quern::detail
