// One tiny case for each kernel. They are small enough for Oclgrind, which is a thousand times slower than PoCL:
//
//     oclgrind --data-races quern-tests "[oclgrind]"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "tests/ops/defs/signal_cases.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// A GPU's variants each serve their own range of tokens.
Size variant_tokens(Case& c) {
    return is_gpu() ? c.symbol("tokens", {1, 5, 20, 100, 300}) : c.symbol("tokens", {1, 3});
}

std::vector<Value> elementwise(Case& c) {
    const Value x = c.input(f32, {3, 5}), y = c.input(f32, {3, 5});
    return {silu(x * y)};
}

std::vector<Value> copies(Case& c) {
    const Value x = c.input(f32, {3, 5});
    return {transpose(x), transpose(c.input(f32, {9, 33})), cast(x, f16), cast(c.input(q4_0, {3, 32}), f32),
            cast(c.input(f32, {3, 32}), q4_0)};
}

std::vector<Value> rearranged(Case& c) {
    const Value x = c.input(f32, {3, 5}), row = slice(x, 0, 1, 2);
    return {repeat(x, {2, 1}),
            concat({x, row}, 0),
            pad(x, {{1, 2}}),
            roll(x, {1}, {0}),
            arange(c.graph, 0, 5),
            diag(row),
            diag_mask(x),
            tril(x),
            triu(x),
            flip(x, {1}),
            scatter(x, 1, c.input(i32, {3, 4}, below(5)), x),
            random_uniform(c.graph, {7}, {.counter = c.input(i32, {}, below(9))}),
            random_normal(c.graph, {7}, {.counter = c.input(i32, {}, below(9))}),
            gather(x, 1, c.input(i32, {3, 2}, below(5))),
            add_slice(set_slice(x, 0, 0, row), 0, 2, row)};
}

std::vector<Value> reduced(Case& c) {
    const Value x = c.input(f32, {2, 133}, uniform(0, 2));
    return {sum(x),
            mean(x),
            max(x, {.axis = 0}),
            argmax(x),
            cumsum(x),
            top_k(x, 3).values,
            argsort(c.input(f32, {1030})),
            sample_logits(c.input(f32, {2, 70}), c.input(f32, {2}, uniform(0, 1)), {.top_k = 9, .top_p = 0.8}),
            min(x),
            argmin(x),
            prod(slice(x, 1, 0, 9)),
            variance(x)};
}

std::vector<Value> rows(Case& c) {
    // A CPU leaves a few rows to the generic norms.
    const std::int64_t count = device().capabilities().family == Family::cpu ? 64 : 2;
    const Value x = c.input(f32, {count, is_gpu() ? 20011 : 133});
    return {rms_norm(x),    layer_norm(x),
            l2_norm(x),     softmax(x),
            log_softmax(x), cross_entropy(x, c.input(i32, {count}, below(133)), {.reduction = LossReduction::none})};
}

std::vector<Value> indexing(Case& c) {
    const Value ids = c.input(i32, {2}, counting(1, 3)), rows = get_rows(c.weight(f16, {5, 64}), ids);
    return {rows, set_rows(c.state(f16, {5, 64}), ids, rows)};
}

template <Type type>
std::vector<Value> product(Case& c) {
    const std::int64_t columns = is_gpu() ? 1024 : is_float(type) ? 37 : block_size(type) == 32 ? 96 : 256;
    return {mul_mat(c.input(f32, {variant_tokens(c), columns}), c.weight(type, {is_gpu() ? 256 : 19, columns}))};
}

/// A GPU has kernels of its own for these, if the rows are many.
std::vector<Value> normed_products(Case& c) {
    if (!is_gpu()) return {rms_norm(c.input(f32, {2, 133}))};
    const Value x = c.input(f32, {300, 128});
    return {rms_norm(x), layer_norm(x), layer_norm(mul_mat(x, c.weight(f16, {128, 128})))};
}

std::vector<Value> experts(Case& c) {
    const Size tokens = variant_tokens(c);
    const Value w = c.weight(q4_0, {is_gpu() ? 5 : 3, is_gpu() ? 256 : 16, is_gpu() ? 1024 : 32});
    return {mul_mat_id(c.input(f32, {tokens, w.size(-1)}), w, c.input(i32, {tokens, 2}, below(3)))};
}

/// A router, and experts whose results are added up.
std::vector<Value> routed(Case& c) {
    const Size tokens = is_gpu() ? c.symbol("tokens", {1, 20}) : c.symbol("tokens", {1, 3});
    const Value x = c.input(f32, {tokens, is_gpu() ? 512 : 32});
    const auto [best, ids] = top_k(mul_mat(x, c.weight(f32, {3, x.size(1).value()})), 2);
    const Value inner = mul_mat_id(x, c.weight(q4_0, {3, 32, x.size(1).value()}), ids);
    const Value results = mul_mat_id(inner, c.weight(q4_0, {3, 16, 32}), ids);
    return {sum(results * reshape(softmax(best), {tokens, 2, 1}), {.axis = 1})};
}

/// What follows a mixture of experts.
std::vector<Value> mixed(Case& c) {
    const Value x = c.input(f32, {2, 3, 36}), shares = reshape(softmax(c.input(f32, {2, 3})), {2, 3, 1});
    return {sum(x * shares, {.axis = 1}) + c.input(f32, {2, 36})};
}

std::vector<Value> attend(Case& c) {
    const Value k = c.input(f16, {is_gpu() ? 400 : 131, 1, 64});
    return {attention(c.input(f32, {variant_tokens(c), 3, 64}), k, k, {.causal = true})};
}

std::vector<Value> attend_to_blocks(Case& c) {
    const Value k = c.input(q8_0, {70, 1, 64}), v = c.input(q4_0, {70, 1, 96});
    return {attention(c.input(f32, {2, 2, 64}), k, v, {.window = 67, .sinks = c.input(f32, {2})})};
}

std::vector<Value> cached_layer(Case& c) {
    const Size tokens = c.symbol("tokens", {1, 2});
    const Value positions = c.input(i32, {tokens}, counting(3));
    const auto fresh = [&](int heads) { return c.input(f32, {tokens, heads, 64}); };
    const auto cached = [&](const Value& x) {
        return slice(set_rows(c.state(f16, {5, 2, 64}), positions, x), 0, 0, tokens + 3);
    };
    const Value q = rope(fresh(6), positions), k = cached(rope(fresh(2), positions)), v = cached(fresh(2));
    return {attention(q, k, v, {.causal = true})};
}

std::vector<Value> backward(Case& c) {
    const Value image = c.input(f32, {1, 2, 5, 4});
    const Value x = c.input(f32, {3, 2, 32}), experts = c.input(f32, {2, 5, 32}), ids = c.input(i32, {3, 2}, below(2));
    std::vector<Value> results;
    const auto add = [&](const Value& y, const std::vector<Value>& parameters) {
        const Value loss = sum(y * c.input(f32, y.shape()), {.axis = all_axes});
        for (const Value& gradient : gradients(loss, parameters)) results.push_back(gradient);
    };
    for (const Value& y : {pool_2d(image, Pooling::max, 2), upscale(image, 7, 3), im2col(image, 2)}) add(y, {image});
    for (const Value& y :
         {rms_norm(x), softmax(x), get_rows(x, ids), mul_mat(x, c.weight(q4_0, {5, 32})), attention(x, x, x)})
        add(y, {x});
    add(mul_mat_id(x, experts, ids), {x, experts});
    return results;
}

std::vector<Value> optimizer_steps(Case& c) {
    const Value x = c.input(f32, {3, 5}), w = c.state(f32, {4, 5}), gradient = out_prod(mul_mat(x, w), x);
    const Value batches = c.state(i64, {}, repeating({2})), one = c.graph.constant({1});
    const Value factors = c.graph.apply("admit_batch", {batches, one, one, gradient})[1];
    for (std::size_t moments = 0; moments < std::size(detail::update_ops); ++moments) {
        std::vector<Value> inputs;
        while (inputs.size() <= moments) inputs.push_back(c.state(f32, {4, 5}, uniform(0.5, 2)));
        inputs.insert(inputs.end(), {gradient, factors});
        const detail::UpdateRule rule{.momentum = 0.9, .beta1 = 0.9, .beta2 = 0.99};
        c.graph.apply(detail::update_ops[moments], inputs, Attributes::from(rule));
    }
    return {factors};
}

/// Whether a generic variant declines on a device of this family, or needs features, for which it has the stand-ins.
bool is_out_of_reach(const Variant& variant, Family family) {
    if (variant.family != Family::generic) return false;
    const std::string& name = variant.name;
    if (name.starts_with("wave_") || name.starts_with("half_") || name.ends_with("_int8") || name == "gemm_f16")
        return true;
    return family != Family::generic && (name == "attention_step" || name == "tiled_attention");
}

/// Fails unless every generic variant, and every one of `family`, runs in these forms.
void check_every_variant(const Forms& forms, Family family) {
    std::set<std::string> ran;
    for (const auto build : {elementwise,
                             copies,
                             rearranged,
                             reduced,
                             rows,
                             indexing,
                             product<q4_0>,
                             product<q6_k>,
                             product<f16>,
                             normed_products,
                             experts,
                             routed,
                             mixed,
                             attend,
                             attend_to_blocks,
                             cached_layer,
                             backward,
                             optimizer_steps,
                             every_convolution,
                             every_window,
                             every_recurrence,
                             every_delta_net,
                             every_cell,
                             every_resampling}) {
        Case c;
        ran.merge(c.check(build(c), forms).variants);
    }
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard()))
        for (const Variant& variant : op->variants) {
            // Elementwise ops differ only in the expression that they give to one kernel.
            const std::string name =
                (op->traits->expression && variant.name == "map" ? "map" : op->name) + " " + variant.full_name();
            CAPTURE(name);
            if (is_out_of_reach(variant, family)) continue;
            if (variant.family == Family::generic || variant.family == family) CHECK(ran.contains(name));
        }
}

TEST_CASE("every variant of the device's family, and every generic one, runs somewhere", "[variants][oclgrind]") {
    check_every_variant({.own_generic = true, .exact = false}, device().capabilities().family);
}

TEST_CASE("every generic variant runs in groups of 64 items", "[variants][.][slow]") {
    if (!runs_gpu_forms()) SKIP("this driver miscompiles the barriers of a GPU's kernels");
    check_every_variant({.own = false, .small_gpu = true, .exact = false}, Family::generic);
}

}  // namespace
}  // namespace quern::test
