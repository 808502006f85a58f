// A fused op's reference is its decomposition, so each check here compares its kernels with its plain ops.
#include "ops/src/defs/attention/attention.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/product/product.hpp"
#include "ops/src/defs/reductions/reductions.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

using namespace detail;

constexpr Forms own_choice{.exact = false, .rivals = false};

TEST_CASE("fused products agree with their decompositions", "[fused]") {
    Case c;
    const auto row = [&](std::int64_t length) { return c.input(f32, {length}); };
    const Value x = c.input(f32, {3, 64}), w = c.weight(f32, {16, 64});
    const ProductAttributes siblings{.normed = true,
                                     .norm = {.centered = true, .eps = 1e-5F, .gain = true, .bias = true},
                                     .weights = 2,
                                     .epilogue = "$0 $1 sub",
                                     .operands = 1};
    const ProductAttributes gate{.weights = 2, .paired = true, .epilogue = "$0 $1 swiglu", .routed = true};
    auto outputs = c.graph.apply("mul_mat", {x, row(64), row(64), w, c.weight(f32, {32, 64}), row(16), row(32)},
                                 Attributes::from(siblings));
    outputs.push_back(c.graph.apply(
        "mul_mat_id", {x, c.weight(f32, {4, 16, 64}), c.weight(f32, {4, 16, 64}), c.input(i32, {3, 2}, below(4))},
        Attributes::from(gate))[0]);
    outputs.push_back(c.graph.apply("mul_mat_strided", {x, transpose(c.input(f32, {64, 16})), row(16)},
                                    Attributes::from(ProductAttributes{.epilogue = "$0 $1 add", .operands = 1}))[0]);
    c.check(outputs, own_choice);
}

TEST_CASE("a product of patches is a convolution, whose operands and result may have 16 bits", "[fused]") {
    Case c;
    const std::int64_t channels = GENERATE(3, 8);
    const Value x = c.input(f32, {2, 7, 6, channels}), w = c.weight(f32, {19, 6 * channels});
    ProductAttributes form{.patches = {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .window = {3, 2}}};
    const Value sums = c.graph.apply("mul_mat", {x, w}, Attributes::from(form))[0];
    const Value planes = conv_2d(permute(x, {0, 3, 1, 2}), permute(reshape(w, {19, 3, 2, channels}), {0, 3, 1, 2}),
                                 {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}});
    CHECK(c.reference(max(abs(sums - permute(planes, {0, 2, 3, 1})), {.axis = all_axes}))[0] < 1e-6);

    form.epilogue = "$0 $1 mul $2 add", form.operands = 2, form.result = f16;
    const std::vector inputs{x, w, c.input(bf16, {19}), c.input(f16, sums.shape())};
    c.check({c.graph.apply("mul_mat", inputs, Attributes::from(form))[0],
             c.graph.apply("patches", {x}, Attributes::from(form.patches))[0]},
            own_choice);
}

TEST_CASE("fused norms, sums and maps agree with their decompositions", "[fused]") {
    Case c;
    const Value x = c.input(f32, {3, 4, 40}), vector = c.input(f32, {40});
    const Value norm =
        c.graph.apply("rms_norm", {x, vector, c.input(f16, {40}), c.input(f32, {3, 4, 40})},
                      Attributes::from(NormAttributes{.eps = 1e-5F, .gain = true, .bias = true, .added = true}))[0];
    const Value sum = c.graph.apply("weighted_sum", {x, c.input(f32, {3, 4}), c.input(f32, {3, 40})},
                                    Attributes::from(WeightedSumAttributes{.softmaxed = true, .added = true}))[0];
    const Expression expression = Expression("$0 silu") * Expression::input(1) - 0.25;
    const Value map = map_of(expression, {x, vector});
    CHECK(c.reference(max(abs(map - expression.applied_to({x, vector})), {.axis = all_axes})) == std::vector{0.0});
    c.check({norm, sum, map}, own_choice);
}

TEST_CASE("a norm takes a gain, a bias and an activation of its own type", "[fused]") {
    const auto [type, rows] = GENERATE(std::pair{f32, 3}, std::pair{f16, 300});
    Case c;
    const Value scaled = layer_norm(c.input(type, {rows, 37})) * c.weight(type, {37}, uniform(0.5, 2));
    const Value y = gelu(scaled + c.weight(type, {37}));
    CHECK(c.check({y}, own_choice).labels == std::set<std::string>{"layer_norm+mul+add+gelu"});
}

TEST_CASE("fused writes to a cache agree with their decompositions", "[fused]") {
    Case c;
    const auto cache = [&] { return c.state(f32, {9, 2, 32}); };
    const auto heads = [&](std::int64_t count) { return c.input(f32, {1, count, 32}); };
    const Value index = c.input(i32, {1}, counting(5)), frequencies = c.input(f32, {16}, uniform(0, 1));
    c.graph.apply("rope_store", {cache(), index, heads(2), index, frequencies}, Attributes::from(RopeAttributes{}));
    c.check({contiguous(heads(1))}, own_choice);

    if (device().capabilities().family == Family::generic) SKIP("no generic variant runs a whole step");
    const AttentionStepAttributes step{{{.scale = 0.2F, .has_sinks = true}, true}, 6};
    c.check({c.graph
                 .apply("attention_step",
                        {cache(), cache(), index, heads(4), heads(2), heads(2), index, frequencies, c.input(f32, {4})},
                        Attributes::from(step))
                 .back()},
            own_choice);
}

TEST_CASE("a fused op that no variant runs falls back on its decomposition", "[fused]") {
    Graph g;
    const Value x = g.input("x", f32, {2, 2, 2}), shares = g.input("shares", f32, {2, 2, 1});
    const Value y = sum(x * shares, {.axis = -2});
    const Value cache = g.state(Tensor(device(), f32, {4, 2, 2})), indices = g.input("indices", i32, {2});
    const Value rows = set_rows(cache, indices, rope(x, g.input("positions", i32, {2})));
    PlannerSettings settings{.device = device().capabilities()};
    const auto labels = [&] {
        std::string text;
        const Blueprint blueprint = Planner(settings).plan(g, {y, rows});
        for (const Task& task : blueprint.lists.at(0).tasks)
            text += task.node.label + (task.variant != nullptr ? " " : " on the host ");
        return text;
    };
    CHECK(labels() == "mul+sum set_rows rope+set_rows contiguous ");
    for (const std::string op : {"weighted_sum", "rope_store"})
        for (const Variant& variant : OpRegistry::standard()[op].variants)
            settings.lessons.excluded[op + " " + variant.full_name()] = "is off";
    CHECK(labels() == "mul sum rope set_rows set_rows contiguous ");

    Graph sums;
    const Value a = sums.input("a", f32, {2, 2}), b = sums.input("b", f32, {2, 1}), total = sum(a * b, {.axis = -2});
    Plan plan = compile_with(sums, {total}, settings);
    plan.set(a, std::vector<float>{1, 2, 3, 4});
    CHECK(result_for(plan, b, std::vector<float>{10, 100}, total) == std::vector<float>{310, 420});
}

}  // namespace
}  // namespace quern::test
