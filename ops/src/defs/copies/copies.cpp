#include "ops/src/defs/copies/copies.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/core/gradient.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "quern/ops.hpp"

namespace quern {
namespace detail {
namespace {

struct CastAttributes {
    Type type = f32;
    void fields(auto visit) { visit("type", type); }
};

void same_values(const Attributes& /*attributes*/, const std::vector<HostArray>& inputs,
                 std::vector<HostArray>& outputs) {
    outputs[0].values = inputs[0].values;
}

}  // namespace

Value as_type(const Value& x, Type type, const Location& where) { return x.type() == type ? x : cast(x, type, where); }

void add_copies(OpRegistry& registry) {
    registry.add({
        .name = "contiguous",
        .infer =
            [](Inference& call) {
                expect_inputs(call, 1);
                return call.inputs;
            },
        .reference = same_values,
        .access = any_strides,
        .gradient = unchanged_gradient,
    });
    set_traits(registry, "contiguous", {.is_copy = true});
    registry.add({
        .name = "cast",
        .infer =
            [](Inference& call) {
                expect_inputs(call, 1);
                const Type type = call.attributes.as<CastAttributes>().type;
                if (type != call.inputs[0].type && (is_quantized(type) || is_quantized(call.inputs[0].type)))
                    fail<GraphError>("{} cannot be cast to {} on a device", call.inputs[0].to_string(), name_of(type));
                return std::vector{TensorType{type, call.inputs[0].shape}};
            },
        .reference = same_values,
        .access = any_strides,
        .expression = [](const Attributes&) { return "$0"; },
        .gradient = unchanged_gradient,
    });
    registry.add({
        .name = "dequantize",
        .infer =
            [](Inference& call) {
                expect_inputs(call, 1);
                const Type type = call.attributes.as<CastAttributes>().type;
                if (!is_quantized(call.inputs[0].type) || !is_float(type))
                    fail<GraphError>("{} cannot be decoded to {}", call.inputs[0].to_string(), name_of(type));
                return std::vector{TensorType{type, call.inputs[0].shape}};
            },
        .reference = same_values,
        .access = [](const Attributes&, std::size_t) { return Access::any_layout; },
        .gradient = unchanged_gradient,
        .internal = true,
    });
    registry.add({
        .name = "quantize",
        .infer =
            [](Inference& call) {
                expect_inputs(call, 1);
                expect_float("x", call.inputs[0]);
                const Type type = call.attributes.as<CastAttributes>().type;
                expect_writable(type);
                if (!is_quantized(type)) fail<GraphError>("{} has no blocks", name_of(type));
                return std::vector{TensorType{type, call.inputs[0].shape}};
            },
        .reference =
            [](const Attributes&, const std::vector<HostArray>& inputs, std::vector<HostArray>& outputs) {
                outputs[0].values = rounded_to_blocks(outputs[0].type, inputs[0].values);
            },
        .access = any_strides,
        .gradient = unchanged_gradient,
        .internal = true,
    });
}

}  // namespace detail

using namespace detail;

Value contiguous(const Value& x, Location where) { return apply("contiguous", {x}, {}, where); }

Value cast(const Value& x, Type type, Location where) {
    // Even to its own type it is another value, with its own name, binding and writes. The planner spares the copy.
    if (x.type() == type) return apply("cast", {x}, Attributes::from(CastAttributes{type}), where);
    if (is_quantized(type))
        return apply("quantize", {is_float(x.type()) ? x : cast(x, f32, where)}, Attributes::from(CastAttributes{type}),
                     where);
    if (!is_quantized(x.type())) return apply("cast", {x}, Attributes::from(CastAttributes{type}), where);
    return as_type(apply("dequantize", {x}, Attributes::from(CastAttributes{is_float(type) ? type : f32}), where), type,
                   where);
}

}  // namespace quern
