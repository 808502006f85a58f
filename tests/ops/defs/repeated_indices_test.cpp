// Of the rows that `set_rows` is given for one index, the last wins.
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

TEST_CASE("the last row of a repeated index wins, in every kind of table", "[indexing]") {
    const std::int64_t most = GENERATE(700, 9000);
    Case c;
    const Size count = c.symbol("count", {1, 2, most});
    const Value crowded = c.input(i32, {count}, below(3)), rows = c.input(f32, {count, 64});
    for (const Type type : {f32, f16, q8_0}) set_rows(c.state(type, {4, 64}), crowded, rows);
    const Value turned = transpose(c.input(i64, {2, count}, below(most)));
    const Value copy = set_rows(c.input(i32, {most}, below(9)), turned, c.input(i32, {count, 2}, counting()));
    c.check({copy}, {.gpu = true, .exact = false});
}

TEST_CASE("the last row wins where rope is fused with the write", "[indexing]") {
    Case c;
    const Value slots = c.input(i32, {600}, below(5)), positions = c.input(i32, {600}, below(20));
    set_rows(c.state(f16, {5, 2, 64}), slots, rope(c.input(f32, {600, 2, 64}), positions));
    CHECK(c.check({}, {.gpu = true, .exact = false}).labels.contains("rope+set_rows"));
}

TEST_CASE("a bad index among several leaves every row as it was", "[indexing]") {
    const Tensor table(device(), f32, {4});
    Graph g;
    const Value indices = g.input("indices", i32, {3});
    set_rows(g.state(table), indices, full(g, f32, {3}, 1));
    Plan plan = compile(g, {}, device());
    plan.set(indices, std::vector<std::int32_t>{0, 4, 2});
    CHECK_ERROR(ArgumentError, "set_rows: the index 4 is outside the rows of f32[4]", plan.run());
    CHECK(table.read<float>() == std::vector<float>(4, 0));
}

TEST_CASE("a row that a later one replaces has no gradient", "[indexing][gradients]") {
    Case c;
    const Value rows = c.input(f32, {4, 2}), indices = c.input(i32, {4}, repeating({1, 0, 1, 1}));
    const Value loss = sum(set_rows(c.input(f32, {3, 2}), indices, rows), {.axis = all_axes});
    CHECK(c.reference(gradients(loss, {rows})[0]) == std::vector<double>{0, 0, 1, 1, 0, 0, 1, 1});
}

TEST_CASE("all the caches of a model share one search for repeats, and one token needs none", "[indexing][planner]") {
    Graph g;
    const Size tokens = g.symbol("tokens", {.max = 512});
    const Value positions = g.input("positions", i32, {tokens});
    Value x = g.input("x", f32, {tokens, 2, 64});
    for (int layer = 0; layer < 5; ++layer) {
        x = rope(x, positions);
        set_rows(g.state(Tensor(device(), f16, {512, 2, 64})), positions, x);
    }
    for (const detail::StepList& list : detail::Planner({.device = hopper()}).plan(g, {x}).lists)
        CHECK(list.steps.size() == (list.tokens.max == 1 ? 10 : 11));
}

}  // namespace
}  // namespace quern::test
