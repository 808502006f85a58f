#include "ops/src/defs/product/residual_and_product.hpp"

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/inputs.hpp"

namespace quern::detail {

OpDefinition define_residual_and_product(OpDefinition product) {
    OpDefinition op = product;
    op.name = "residual_and_mul_mat";
    op.gradient = {};
    op.infer = [infer = std::move(product.infer)](Inference& call) {
        const auto form = call.attributes.as<ResidualAndProductAttributes>();
        const auto in = expect_named_inputs<ResidualAndProductInputs>(form, call);
        const TensorType sum{f32, in.x->shape};
        expect_type("the branch", *in.x, sum);
        expect_type("the residual", *in.residual, sum);
        if (const TensorType* gain = in.branch_gain) expect_type("the gain", *gain, {gain->type, {sum.shape.back()}});
        call.inputs = listed_inputs<ProductInputs, TensorType>(form, in);
        std::vector<TensorType> outputs = infer(call);
        if (form.keeps_sum) outputs.push_back(sum);
        return outputs;
    };
    op.flops = [flops = std::move(product.flops)](Call call) {
        call.outputs.resize(call.attributes.as<ProductAttributes>().outputs());
        return flops(call);
    };
    const auto parts = [of_product = product.traits->decomposition](const Attributes& attributes,
                                                                    const std::vector<Value>& inputs) {
        const auto form = attributes.as<ResidualAndProductAttributes>();
        auto in = named_inputs<ResidualAndProductInputs>(form, inputs);
        const Value sum =
            decomposed_norm("rms_norm", form.branch_norm, {.x = in.x, .gain = in.branch_gain, .addend = in.residual});
        in.x = &sum;
        std::vector<Value> outputs = of_product(attributes, listed_inputs<ProductInputs, Value>(form, in));
        if (form.keeps_sum) outputs.push_back(sum);
        return outputs;
    };
    op.reference = reference_of(parts);
    OpTraits& traits = op.traits.to_change();
    traits.decomposition = parts, traits.internal = true;
    return op;
}

}  // namespace quern::detail
