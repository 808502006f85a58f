// The ways in which models route tokens to experts, and the few steps that they become.
#include <algorithm>
#include <cmath>

#include "tests/graph/passes/rewrites.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"

namespace quern::test::mixtures {
namespace {

struct Routes {
    Value ids, shares;
};
using Routing = Routes (*)(Case&, const Value& logits, std::int64_t used);

Value over_their_sum(const Value& x) { return x / sum(x, {.axis = -1, .keep_axis = true}); }

Routes softmax_of_best(Case& /*c*/, const Value& logits, std::int64_t used) {
    const auto [best, ids] = top_k(logits, used);
    return {ids, softmax(best)};
}

Routes best_of_softmax(Case& /*c*/, const Value& logits, std::int64_t used) {
    const auto [best, ids] = top_k(softmax(logits), used);
    return {ids, best};
}

Routes renormalized_and_scaled(Case& c, const Value& logits, std::int64_t used) {
    const auto [best, ids] = top_k(softmax(logits), used);
    return {ids, over_their_sum(best) * get_rows(c.weight(f32, {logits.size(-1).value()}, uniform(0.5, 2)), ids)};
}

/// As in DeepSeek V3.
Routes sigmoid_with_bias(Case& c, const Value& logits, std::int64_t used) {
    const Value scores = sigmoid(logits);
    const Value ids = top_k(scores + c.weight(f32, {logits.size(-1).value()}, uniform(-0.3, 0.3)), used).indices;
    const Value best = gather(scores, -1, ids);
    return {ids, best / (sum(best, {.axis = -1, .keep_axis = true}) + 0.25) * 2.5};
}

constexpr std::array all_routings{softmax_of_best, best_of_softmax, renormalized_and_scaled, sigmoid_with_bias};

struct Mixture {
    Type type = q4_0;
    std::int64_t experts = 7, used = 3, width = 64, inner = 32;
    Routing routing = softmax_of_best;
    /// As gpt-oss has them, with its gate.
    bool biases = false;
    /// One for each expert's results, as in Gemma 4.
    bool factors = false;
    /// With a gate, as in Qwen3.5.
    bool shared = false;

    Value operator()(Case& c, const Value& x) const {
        const Value normed = rms_norm(x) * c.weight(f32, {width}, uniform(0.5, 1.5));
        const Value logits = mul_mat(normed, c.weight(f32, {experts, width}));
        const Routes routes = routing(c, biases ? logits + c.weight(f32, {experts}, uniform(-1, 1)) : logits, used);
        const auto linear = [&](const Value& input, std::int64_t rows) {
            const Value y = mul_mat_id(input, c.weight(type, {experts, rows, input.size(-1).value()}), routes.ids);
            return biases ? add_id(y, c.weight(f32, {experts, rows}, uniform(-1, 1)), routes.ids) : y;
        };
        const Value gates = linear(normed, inner), ups = linear(normed, inner);
        Value results = linear(biases ? clamped_swiglu(gates, ups) : swiglu(gates, ups), width);
        const Shape of_rows{x.size(0), used, 1};
        if (factors)
            results = results * reshape(get_rows(c.weight(f32, {experts}, uniform(1, 2)), routes.ids), of_rows);
        const Value y = sum(results * reshape(routes.shares, of_rows), {.axis = 1});
        return x + (shared ? shared_expert(c, normed) + y : y);
    }

    Value shared_expert(Case& c, const Value& x) const {
        const Value gates = mul_mat(x, c.weight(type, {inner, width})),
                    ups = mul_mat(x, c.weight(type, {inner, width}));
        const Value y = mul_mat(swiglu(gates, ups), c.weight(type, {width, inner}));
        return y * sigmoid(mul_mat(x, c.weight(f32, {1, width})));
    }
};

Ops ops_in(const detail::StepList& list) {
    Ops ops;
    for (const detail::Task& task : list.tasks) ops.insert(task.node.op->name);
    return ops;
}

/// Without the residual, which would hide errors in the rest.
Coverage check_mixture(const Mixture& mixture, const std::vector<std::int64_t>& tokens, const Forms& forms = {}) {
    INFO(name_of(mixture.type) << ", " << mixture.used << " of " << mixture.experts << ", " << mixture.width << " by "
                               << mixture.inner);
    Case c;
    c.rounded_tolerance = 2e-2;
    return c.check({mixture(c, c.input(f32, {c.symbol("tokens", tokens), mixture.width}, uniform(-0.1, 0.1)))}, forms);
}

TEST_CASE("each way of routing is one step", "[passes][experts]") {
    Case c;
    const Mixture mixture{.routing = GENERATE(from_range(all_routings))};
    const Ops ops = checked_ops(c, {mixture(c, c.input(f32, {c.symbol("tokens", {1, 200}), mixture.width}))});
    CHECK(ops.count("choose_experts") == 1);
    CHECK(ops.size() <= 5);
}

TEST_CASE("experts are chosen as top_k chooses, with ties and values that are not finite", "[passes][experts]") {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 1, 1, 3, 40});
    const Value scores = c.input(f32, {tokens, 37}, [](const Spot& spot) {
        constexpr std::array values{0.0, -0.0, 1.0, -1.0, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
        return spot.index % 50 == 30 ? std::nan("") : values.at(spot.random() % values.size());
    });
    const Value ids = top_k(scores, 24).indices;
    const Value y = mul_mat_id(c.input(f32, {tokens, 32}), c.weight(f32, {37, 16, 32}), ids);
    c.check({ids, y}, {.gpu = true, .exact = false, .rivals = false});
}

TEST_CASE("the shares of experts", "[passes][experts]") {
    const Routing routing = GENERATE(from_range(all_routings));
    Case c;
    const Size tokens = c.symbol("tokens", {1, 3});
    const auto [ids, shares] = routing(c, c.input(f32, {tokens, 150}), 6);
    const Value y = mul_mat_id(c.input(f32, {tokens, 32}), c.weight(f32, {150, 16, 32}), ids);
    c.check({ids, shares, y}, {.exact = false, .rivals = false});
}

TEST_CASE("shares that something else reads stay as they are", "[passes][experts]") {
    Case c;
    const auto [best, ids] = top_k(c.input(f32, {2, 9}), 3);
    const Value y =
        mul_mat_id(c.input(f32, {2, 32}) * sum(best, {.axis = 1, .keep_axis = true}), c.weight(f32, {9, 16, 32}), ids);
    const std::vector outputs{y, softmax(best), best / sum(best, {.axis = 0, .keep_axis = true})};
    CHECK(checked_ops(c, outputs).contains("softmax"));
    CHECK(
        ops_in(detail::Planner({.device = hopper()}).plan(c.graph, outputs).lists.front()).contains("choose_experts"));
}

TEST_CASE("biases and factors of experts join their products", "[passes][experts]") {
    const Coverage ran = check_mixture({.biases = true, .factors = true}, {1, 2, 40}, {.gpu = true, .exact = false});
    CHECK_FALSE(ran.labels.contains("get_rows"));
}

TEST_CASE("a table of biases may also be the weight of a product", "[passes][experts]") {
    Case c;
    const Value table = c.weight(f32, {16, 32}), x = c.input(f32, {2, 32}), ids = c.input(i32, {2, 3}, below(16));
    c.check({add_id(mul_mat_id(x, c.weight(f32, {16, 32, 32}), ids), table, ids), mul_mat(x, table)},
            {.exact = false, .rivals = false});
}

TEST_CASE("biases that were picked from a state keep their values when it is written", "[passes][experts]") {
    Case c;
    const Value table = c.state(f32, {16, 32}), ids = c.input(i32, {2, 3}, below(16)), biases = get_rows(table, ids);
    const Value written = set_rows(table, c.input(i32, {16}, counting(0)), c.input(f32, {16, 32}));
    c.check_on_host({mul_mat_id(slice(written, 0, 0, 2), c.weight(f32, {16, 32, 32}), ids) + biases});
}

TEST_CASE("a shared expert takes its gate as one value for each token", "[passes][experts]") {
    const Coverage ran = check_mixture({.shared = true}, {1, 40}, {.exact = false, .rivals = false});
    CHECK_FALSE(ran.labels.contains("contiguous"));
}

TEST_CASE("on NVIDIA, a mixture is three links for up to eight tokens", "[passes][experts][described]") {
    const Mixture mixture{.type = q8_0,
                          .experts = 32,
                          .used = 4,
                          .width = 512,
                          .routing = GENERATE(from_range(all_routings)),
                          .biases = GENERATE(false, true),
                          .factors = true};
    Case c;
    const Value y = mixture(c, mixture(c, c.input(f32, {c.symbol("tokens", {1, 8}), mixture.width})));
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(c.graph, {y});
    INFO(blueprint.explain());
    for (const detail::StepList& list : blueprint.lists) {
        CHECK(ops_in(list) == Ops{"mul_mat", "mul_mat_id_and_choice", "mul_mat_id_and_sum", "mul_mat",
                                  "mul_mat_id_and_choice", "mul_mat_id_and_sum"});
        REQUIRE(list.chains.size() == 1);
        CHECK(list.chains[0].shape.links == 6);
        // The first three rounds have none before them that could blank their inputs.
        CHECK(std::ranges::count(list.chains[0].lookaheads, true, &detail::Lookahead::watches) == 3);
    }
}

TEST_CASE("a bad id makes a sum of experts throw", "[passes][experts]") {
    Graph g;
    const Value x = g.input("x", f32, {1, 32}), ids = g.input("ids", i32, {1, 2});
    const Value w = g.weight(Weight("w", f32, {2, 16, 32}, encode(f32, std::vector<float>(1024, 1))));
    const Value y = sum(mul_mat_id(x, w, ids) * reshape(slice(x, 1, 0, 2), {1, 2, 1}), {.axis = 1});
    Plan plan = compile(g, {y}, device());
    plan.set(x, std::vector<float>(32, 1));
    plan.set(ids, std::vector<std::int32_t>{0, 2});
    CHECK_ERROR(ArgumentError, "the id 2 is not one of the experts", plan.run());
    CHECK(result_for(plan, ids, std::vector<std::int32_t>{1, 0}, y) == std::vector<float>(16, 64));
}

TEST_CASE("mixtures follow one another in a chain", "[passes][experts]") {
    if (!is_gpu()) SKIP("only a GPU joins so few steps into one kernel");
    Case c;
    // Rounded activations would change the later layers' choices.
    const Mixture mixture{f32, 24, 3, 640, 40, sigmoid_with_bias, /*biases=*/true, /*factors=*/true, /*shared=*/true};
    Value x = c.input(f32, {c.symbol("tokens", {1, 1, 1, 2, 7}), mixture.width});
    for (int layer = 0; layer < 3; ++layer) x = mixture(c, x);
    c.check({x}, {.rivals = false});
}

TEST_CASE("a mixture with the rows of Qwen3", "[.][slow][experts]") {
    check_mixture({q4_k, 10, 8, 2048, 768}, {1, 1}, {.rivals = false});
}

TEST_CASE("a mixture with ragged rows, as gpt-oss has", "[.][slow][experts]") {
    check_mixture({GENERATE(mxfp4, iq4_nl), 8, 4, 2880, 160, softmax_of_best, /*biases=*/true}, {1, 2},
                  {.rivals = false});
}

TEST_CASE("a mixture of many experts", "[.][slow][experts]") {
    check_mixture({GENERATE(f16, iq2_xs), 256, 6, 512, 256, best_of_softmax}, {1, 3, 8}, {.rivals = false});
}

}  // namespace
}  // namespace quern::test::mixtures
