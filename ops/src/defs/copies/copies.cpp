#include "ops/src/defs/copies/copies.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

struct CastAttributes {
    Type type = f32;
    void fields(auto visit) { visit("type", type); }
};

void reference_quantize(const Attributes& /*attributes*/, const HostArrays& inputs, HostArrays& outputs) {
    outputs[0].values = rounded_to_blocks(outputs[0].type, inputs[0].values);
}

TensorType cast_type(const Inference& call) {
    return {call.attributes.as<CastAttributes>().type, only_input(call).shape};
}

std::vector<TensorType> infer_cast(Inference& call) {
    const TensorType y = cast_type(call), &x = call.inputs[0];
    if (y.type != x.type && (is_quantized(y.type) || is_quantized(x.type)))
        fail<GraphError>("{} cannot be cast to {} on a device", x, name_of(y.type));
    return {y};
}

std::vector<TensorType> infer_dequantize(Inference& call) {
    const TensorType y = cast_type(call), &x = call.inputs[0];
    if (!is_quantized(x.type) || !is_float(y.type)) fail<GraphError>("{} cannot be decoded to {}", x, name_of(y.type));
    return {y};
}

std::vector<TensorType> infer_quantize(Inference& call) {
    const TensorType y = cast_type(call);
    expect_float("x", call.inputs[0]);
    expect_writable(y.type);
    if (!is_quantized(y.type)) fail<GraphError>("{} has no blocks", name_of(y.type));
    return {y};
}

}  // namespace

Value detail::as_type(const Value& x, Type type, const Location& where) {
    return x.type() == type ? x : cast(x, type, where);
}

void detail::add_copies(OpRegistry& registry) {
    const auto add_copy = [&](OpDefinition op) {
        if (!op.reference) op.reference = same_values;
        if (!op.access) op.access = any_strides;
        op.gradient = unchanged_gradient;
        registry.add(std::move(op));
    };
    add_copy({.name = "contiguous", .infer = infer_same});
    add_copy({.name = "cast", .infer = infer_cast, .traits = OpTraits{.expression = [](const auto&) { return "$0"; }}});
    add_copy(
        {.name = "dequantize",
         .infer = infer_dequantize,
         .access = dense_only,
         .traits = OpTraits{.reads_tiles = [](const Attributes&, std::size_t) { return true; }, .internal = true}});
    add_copy({.name = "quantize",
              .infer = infer_quantize,
              .reference = reference_quantize,
              .traits = OpTraits{.internal = true}});
}

Value contiguous(const Value& x, Location where) { return apply("contiguous", {x}, {}, where); }

Value cast(const Value& x, Type type, Location where) {
    // Even to its own type it is another value, with its own name, binding and writes. The planner spares the copy.
    if (x.type() == type) return apply("cast", {x}, CastAttributes{type}, where);
    if (is_quantized(type))
        return apply("quantize", {is_float(x.type()) ? x : cast(x, f32, where)}, CastAttributes{type}, where);
    if (!is_quantized(x.type())) return apply("cast", {x}, CastAttributes{type}, where);
    return as_type(apply("dequantize", {x}, CastAttributes{is_float(type) ? type : f32}, where), type, where);
}

}  // namespace quern
