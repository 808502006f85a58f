// Hopper's product for up to 128 tokens, and the values that are stored woven for it.
#include <cmath>

#include "quern/ops.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"

namespace quern::test::dozens {
namespace {

Value times(Case& c, const Value& x, Type type, std::int64_t rows) {
    return mul_mat(x, c.weight(type, {rows, x.size(-1).value()}));
}

Value normed(Case& c, const Value& x) { return rms_norm(x) * c.weight(f32, {x.size(-1).value()}, uniform(0.5, 2)); }

Value gated(Case& c, const Value& x, Type type, std::int64_t rows) {
    const Value gate = silu(times(c, x, type, rows));
    return gate * times(c, x, type, rows);
}

/// A decoder's layer without its cache, whose attention has heads of 64.
Value layer(Case& c, Value x, Type type, std::int64_t hidden) {
    const std::int64_t width = x.size(-1).value();
    const Value input = normed(c, x);
    const auto heads = [&](std::int64_t rows) {
        return reshape(times(c, input, type, rows), {x.size(0), rows / 64, 64});
    };
    const Value q = heads(width), k = cast(heads(width / 2), f16), v = cast(heads(width / 2), f16);
    x = x + times(c, reshape(attention(q, k, v, {.causal = true}), x.shape()), type, width);
    return x + times(c, gated(c, normed(c, x), type, hidden), type, width);
}

/// An operand that needs no `set`, and that no pass can take for a weight.
Value given(Case& c, const Extents& shape, const Fill& fill = uniform(-2, 2)) { return c.state(f32, shape, fill); }

detail::PlanOptions preferring_dozens() { return {.preferred = "nvidia/dozens", .on_demand = true}; }

/// Compares y with the references, once for each of those numbers of a group's teams that have rows of their own.
void check_shapes(Case& c, const Value& y, double tolerance, const std::vector<std::int64_t>& row_teams = {1, 4}) {
    const Capabilities& own = device().capabilities();
    if (own.compute_capability != 90) SKIP("needs NVIDIA's Hopper");
    const std::vector<double> wanted = c.reference(y);
    const auto knobs = detail::Planner({own, preferring_dozens()}).plan(c.graph, {y}).knobs;
    for (const std::int64_t teams : row_teams) {
        // The best shape with those teams. Its code ends in two digits for the splits.
        detail::Tuning tuning;
        for (const auto& [key, knob] : knobs) {
            const auto found = std::ranges::find(knob.candidates, teams, [](std::int64_t code) { return code / 100; });
            if (key.starts_with("nvidia/dozens") && found != knob.candidates.end()) tuning[key] = *found;
        }
        REQUIRE(!tuning.empty());
        Plan plan = compile_with(c.graph, {y}, {own, preferring_dozens(), {tuning}});
        INFO(plan.explain());
        // The second run finds the memory as the first left it.
        plan.run(), plan.run();
        CHECK(difference(plan.read<float>(y), std::vector<float>(wanted.begin(), wanted.end()), tolerance) == "");
    }
}

TEST_CASE("layers of up to 128 tokens are one chain, in which only the first x needs weaving", "[dozens]") {
    const std::int64_t tokens = GENERATE(40, 128);
    Case c;
    const Value y = layer(c, layer(c, c.input(f32, {tokens, 256}), q4_0, 512), q4_0, 512);
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(c.graph, {y});
    const detail::StepList& list = blueprint.lists.at(0);
    REQUIRE(list.chains.size() == 1);
    CHECK(list.chains[0].shape.links == list.steps.size());
    const auto function = [](const detail::Step& step) { return step.launch.function; };
    const auto first_attention = std::ranges::find(list.steps, "attend", function);
    REQUIRE(first_attention != list.steps.end());
    CHECK(std::ranges::count(first_attention, list.steps.end(), "weave", function) == 0);
}

TEST_CASE("wide layers of floats keep the dense product, and attention its own launch", "[dozens]") {
    Graph g;
    const Value x = g.input("x", f32, {128, 32, 64});
    const Value w = g.weight(Weight::from_rows("w", f16, {2048, 2048}, [](std::int64_t, std::span<std::byte>) {}));
    const Value y = mul_mat(reshape(attention(x, x, x), {128, 2048}), w);
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(g, {y});
    const auto& steps = blueprint.lists.at(0).steps;
    REQUIRE(steps.size() == 2);
    CHECK(!steps[0].launch.traits->chainable);
    CHECK(steps[1].launch.function == "dense");
}

TEST_CASE("a product takes no norm if its weight must stay in GGUF's order", "[dozens]") {
    Case c;
    const Value w = c.weight(q4_0, {256, 256}), y = rms_norm(mul_mat(c.input(f32, {64, 256}), w));
    CHECK_THAT(explain(c.graph, {y}, hopper()), ContainsSubstring("nvidia/dozens  mul_mat+rms_norm"));
    CHECK_THAT(explain(c.graph, {y, reshape(w, {128, 512})}, hopper()), !ContainsSubstring("mul_mat+rms_norm"));
}

TEST_CASE("a norm that is only added to its residual is left to take that in", "[dozens]") {
    Case c;
    const Value x = c.input(f32, {64, 256});
    CHECK_THAT(explain(c.graph, {x + rms_norm(times(c, x, q4_0, 256))}, hopper()), ContainsSubstring("  rms_norm+add"));
}

TEST_CASE("the product for dozens is right in a decoder's layer", "[dozens]") {
    const auto [tokens, teams] = GENERATE(table<std::int64_t, std::int64_t>({{5, 4}, {30, 1}, {61, 2}, {128, 3}}));
    DYNAMIC_SECTION(tokens << " tokens") {
        Case c;
        check_shapes(c, normed(c, layer(c, given(c, {tokens, 256}), q4_0, 768)), 3e-3, {teams});
    }
}

TEST_CASE("the product for dozens ignores what a longer run has left", "[dozens]") {
    if (device().capabilities().compute_capability != 90) SKIP("needs NVIDIA's Hopper");
    Case c;
    // The last token of the first run is not finite.
    const Value x = c.input(f32, {c.symbol("tokens", {64, 33, 50}), 256}, except(uniform(-2, 2), 63 * 256, NAN));
    const Value y = normed(c, x + times(c, gated(c, normed(c, x), q4_k, 512), q6_k, 256));
    CHECK(c.check({y}, {.exact = false, .rivals = false}).variants.contains("mul_mat_and_norm nvidia/dozens"));
}

TEST_CASE("the product for dozens is right on long rows", "[dozens]") {
    const auto [type, tokens] = GENERATE(table<Type, std::int64_t>({{q4_k, 20}, {f16, 70}}));
    Case c;
    check_shapes(c, times(c, given(c, {tokens, 20224}), type, 40), 2e-3);
}

TEST_CASE("the product for dozens is right on ragged tiles", "[dozens]") {
    const Type type = GENERATE(q8_0, f16, bf16);
    Case c;
    const Value x = given(c, {43, 416}), hidden = gelu(times(c, x, type, 160) + c.weight(f32, {160}));
    const Value sum = layer_norm(times(c, hidden, type, 416) + x) * c.weight(f32, {416}) + c.weight(f32, {416});
    check_shapes(c, gated(c, sum, type, 37) + given(c, {43, 37}), type == bf16 ? 1e-2 : 2e-3, {type == f16 ? 3 : 1});
}

TEST_CASE("the product for dozens takes turns on many rows", "[dozens]") {
    Case c;
    check_shapes(c, times(c, given(c, {9, 256}), q6_k, 34001), 2e-3, {2});
}

TEST_CASE("the product for dozens is right in every format", "[dozens]") {
    Case c;
    const Value x = given(c, {11, 768});
    std::vector<Value> products;
    for (const Type type : all_types())
        if (!is_integer(type) && type != f32) products.push_back(times(c, x, type, 24));
    check_shapes(c, concat(products, 1), 3e-3, {1});
}

TEST_CASE("woven values keep the range of f32, group by group", "[dozens]") {
    Case c;
    // Only some tokens have groups of all sizes.
    const Value spread = given(c, {50, 40, 1}, uniform(-30, 30)) * given(c, {50, 1, 1}, repeating({0, 1, 0}));
    const Value groups = given(c, {50, 40, 32}) * exp(spread + given(c, {50, 1, 1}, uniform(-40, 40)));
    const Value y = times(c, times(c, reshape(groups, {50, 1280}), q4_0, 256), q4_0, 64);
    check_shapes(c, y / max(abs(y), {.keep_axis = true}), 2e-3);
}

TEST_CASE("a huge woven value leaves the other groups their digits", "[dozens]") {
    Case c;
    const Value x = given(c, {33, 2048}, [](const Spot& spot) {
        return spot.index % 2048 == 700 ? 3000 : uniform(-1e-3, 1e-3)(spot) * (spot.index % 2048 / 32 == 21 ? 0 : 1);
    });
    const Value w =
        c.weight(f16, {64, 2048}, [](const Spot& spot) { return spot.index % 2048 == 700 ? 0 : uniform(-1, 1)(spot); });
    check_shapes(c, mul_mat(x, w), 2e-3, {1});
}

TEST_CASE("a NaN in a woven value reaches its own token's results only", "[dozens]") {
    Case c;
    const Value x = given(c, {35, 128}, except(uniform(-2, 2), 1000, NAN));
    check_shapes(c, times(c, gelu_erf(times(c, x, q4_0, 128)), q4_0, 64), 2e-3, {1});
}

}  // namespace
}  // namespace quern::test::dozens
