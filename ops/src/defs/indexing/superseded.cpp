// `superseded` finds the indices of a `set_rows` that a later one repeats, so that the write can pass over their rows.
// It also checks them all, before any row is written.
#include <unordered_set>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/indexing/indexing.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_superseded(Inference& call) {
    expect_inputs(call, 1);
    expect_indices("the indices", call.inputs[0]);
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

void add_superseded(OpRegistry& registry) {
    registry.add({.name = "superseded",
                  .infer = infer_superseded,
                  .reference = reference_superseded,
                  .access = any_strides,
                  .internal = true});
}

}  // namespace quern::detail
