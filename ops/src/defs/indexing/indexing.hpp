#pragma once

#include "quern/op_registry.hpp"

namespace quern::detail {

/// Throws a GraphError unless a device can round floats to the type.
void expect_writable(Type type);
/// For references: what a block type keeps of the values.
std::vector<double> rounded_to_blocks(Type type, const std::vector<double>& values);

/// Of `superseded`: the table that its indices are for. The planner gives its result to a write of several rows, as
/// one more input.
struct SupersededAttributes {
    Type type = f32;
    Shape shape{};
    void fields(auto visit) { visit("type", type), visit("shape", shape); }
};

struct GetRowsAttributes {
    int batch_axes = 0;
    void fields(auto visit) { visit("batch_axes", batch_axes); }
};

/// Of `set_slice` and `add_slice`.
struct BlockAttributes {
    Shape begins;
    void fields(auto visit) { visit("begins", begins); }
};

}  // namespace quern::detail
