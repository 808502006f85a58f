#include "ops/src/defs/product/experts.hpp"

#include <algorithm>

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "quern/ops.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_choice(const Attributes& attributes, std::vector<TensorType> inputs) {
    const Inference call{attributes, std::move(inputs)};
    const auto form = attributes.as<ChoiceAttributes>();
    const auto in = expect_named_inputs<ChoiceInputs>(form, call);
    expect_float("the scores", *in.scores, 1);
    expect_type("the scores", *in.scores, {f32, in.scores->shape});
    const Size& experts = in.scores->shape.back();
    if (!experts.is_constant() || experts.value() > ChoiceAttributes::most_experts || form.used < 1 ||
        form.used > std::min(experts.value(), ChoiceAttributes::most_used))
        fail<GraphError>("it cannot choose {} experts by scores of {}", form.used, *in.scores);
    if (form.softmaxed && form.biased) throw GraphError("a bias cannot follow the softmax");
    for (const TensorType* vector : {in.bias, in.scales})
        if (vector != nullptr) expect_type("a bias or scale", *vector, {f32, {experts}});
    Shape shape = in.scores->shape;
    shape.back() = form.used;
    return {{i32, shape}, {f32, shape}};
}

std::vector<Value> decompose_choice(const Attributes& attributes, const std::vector<Value>& inputs) {
    using Normalizing = ChoiceAttributes::Normalizing;
    const auto form = attributes.as<ChoiceAttributes>();
    const auto in = named_inputs<ChoiceInputs>(form, inputs);
    const Value ids = top_k(form.biased ? *in.scores + *in.bias : *in.scores, form.used).indices;
    Value shares = gather(form.softmaxed ? softmax(*in.scores) : *in.scores, -1, ids);
    if (form.normalizing == Normalizing::softmax) shares = softmax(shares);
    if (form.normalizing == Normalizing::division)
        shares = shares / (sum(shares, {.axis = -1, .keep_axis = true}) + form.division_eps);
    if (form.factor != 1) shares = scale(shares, form.factor);
    return {ids, form.scaled ? shares * get_rows(*in.scales, ids) : shares};
}

OpDefinition define_choice() {
    return {.name = "choose_experts",
            .infer = [](Inference& call) { return infer_choice(call.attributes, call.inputs); },
            .reference = reference_of(decompose_choice),
            .access = dense_only,
            .traits = OpTraits{.decomposition = decompose_choice, .internal = true}};
}

/// An internal op with the product's traits, which stands for these parts.
OpDefinition extended_product(OpDefinition op, std::string name, Decomposition parts) {
    op.name = std::move(name);
    op.gradient = {};
    op.reference = reference_of(parts);
    OpTraits& traits = op.traits.to_change();
    traits.decomposition = std::move(parts), traits.internal = true;
    // Fusion comes after the ranges of rows have been cut.
    traits.tokens = nullptr;
    return op;
}

void expect_one_routed_output(const ProductAttributes& form, const Inference& call) {
    if (!form.routed || form.outputs() != 1 || call.inputs.size() <= form.first_operand(1))
        throw GraphError("it needs a product with experts that has one output");
}

OpDefinition define_choosing_product(const OpDefinition& product) {
    const auto parts = [of_product = product.traits->decomposition](const Attributes& attributes,
                                                                    const std::vector<Value>& inputs) {
        const auto form = attributes.as<ChoosingProductAttributes>();
        const std::vector<Value> chosen =
            inputs[0].builder().apply("choose_experts", form.choice_inputs(inputs), Attributes::from(form.choice));
        return std::vector{of_product(attributes, form.product_inputs(inputs, chosen[0])).at(0), chosen[0], chosen[1]};
    };
    OpDefinition op = extended_product(product, "mul_mat_id_and_choice", parts);
    op.infer = [infer = product.infer](Inference& call) {
        const auto form = call.attributes.as<ChoosingProductAttributes>();
        expect_one_routed_output(form, call);
        const std::vector<TensorType> chosen = infer_choice(call.attributes, form.choice_inputs(call.inputs));
        call.inputs = form.product_inputs(call.inputs, chosen[0]);
        return std::vector{infer(call).at(0), chosen[0], chosen[1]};
    };
    op.flops = [flops = product.flops](const Call& call) { return flops(ChoosingCall(call).product); };
    op.traits.to_change().bytes_read = [](const Call& call, std::size_t input, const Size& all) {
        return expert_bytes_read(ChoosingCall(call).product, input, all);
    };
    return op;
}

OpDefinition define_summed_product(const OpDefinition& product) {
    const auto parts = [of_product = product.traits->decomposition](const Attributes& attributes,
                                                                    const std::vector<Value>& inputs) {
        const auto form = attributes.as<SummedProductAttributes>();
        const auto in = named_inputs<SummedProductInputs>(form, inputs);
        std::vector terms{of_product(attributes, inputs).at(0), *in.shares};
        if (form.added) terms.push_back(*in.addend);
        return std::vector{apply("weighted_sum", terms, WeightedSumAttributes{.added = form.added})};
    };
    OpDefinition op = extended_product(product, "mul_mat_id_and_sum", parts);
    op.infer = [infer = product.infer](Inference& call) {
        const auto form = call.attributes.as<SummedProductAttributes>();
        expect_one_routed_output(form, call);
        const auto in = expect_named_inputs<SummedProductInputs>(form, call);
        Inference of_product{call.attributes, listed_inputs<ProductInputs, TensorType>(form, in)};
        TensorType y = infer(of_product).at(0);
        if (y.type != f32 || in.shares->type != f32 || in.shares->count() != in.ids->count())
            fail<GraphError>("the product is {} and the shares are {}; it needs a share in f32 for each row", y,
                             *in.shares);
        y.shape.erase(y.shape.end() - 2);
        if (form.added) expect_type("the addend", *in.addend, y);
        return std::vector{y};
    };
    op.flops = [flops = product.flops](const Call& call) {
        const auto form = call.attributes.as<ProductAttributes>();
        return flops(call) * named_inputs<ProductInputs>(form, call.inputs).ids->shape.back();
    };
    return op;
}

}  // namespace

ChoosingCall::ChoosingCall(const Call& call) : choice(call), product(call) {
    const auto form = call.attributes.as<ChoosingProductAttributes>();
    choice.inputs = form.choice_inputs(call.inputs), choice.outputs = {call.outputs[1], call.outputs[2]};
    product.inputs = form.product_inputs(call.inputs, call.outputs[1]), product.outputs = {call.outputs[0]};
}

void add_expert_ops(OpRegistry& registry, const OpDefinition& product) {
    registry.add(define_choice());
    registry.add(define_choosing_product(product));
    registry.add(define_summed_product(product));
}

}  // namespace quern::detail
