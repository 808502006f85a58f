// Symbols that follow from the sizes of the inputs need not be set.
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"

namespace quern::test {
namespace {

/// A plan whose only output is its input, so that no kernel is built.
struct Echo {
    Graph graph;
    Size batch = graph.symbol("batch", {.max = 8}), tokens = graph.symbol("tokens", {.max = 1000});

    Plan plan_of(const std::vector<Value>& outputs) const { return compile(graph, outputs, device()); }
    Value input(Shape shape) { return graph.input("x", f32, std::move(shape)); }
    static void fill(Plan& plan, const Value& x, std::size_t count) { plan.set(x, std::vector<float>(count)); }
    static Extents shape_after_run(Plan& plan, const Value& x) {
        plan.run();
        return plan.shape(x);
    }
};

TEST_CASE_METHOD(Echo, "a size that the others settle is inferred, in any order and for each run", "[sizes]") {
    const Value x = input({batch, tokens});
    Plan plan = plan_of({x});
    fill(plan, x, 12);
    CHECK_ERROR(
        ArgumentError,
        "'batch' has no value, and the 12 values of the input 'x', which is f32[batch, tokens], do not settle it",
        plan.run());
    plan.set(batch, 2);
    CHECK(shape_after_run(plan, x) == Extents{2, 6});
    fill(plan, x, 20);
    CHECK(shape_after_run(plan, x) == Extents{2, 10});
    plan.set(batch, 4);
    CHECK(shape_after_run(plan, x) == Extents{4, 5});
    plan.set(batch, 3);
    CHECK_ERROR(ArgumentError, "was given 20 values, but is f32[batch, tokens], with batch = 3", plan.run());
    plan.set(batch, 4);
    plan.set(tokens, 6);
    CHECK_ERROR(ArgumentError, "was given 20 values", plan.run());
}

TEST_CASE_METHOD(Echo, "sizes pass from one input to the next, also from one that the plan does not use", "[sizes]") {
    const Size past = graph.symbol("past", {0, 99}), heads = graph.symbol("heads", {4, 4});
    const Value mask = input({heads, tokens, past + tokens}), ids = input({batch, tokens}), lengths = input({batch});
    Plan plan = plan_of({mask, lengths});
    fill(plan, mask, 120);
    fill(plan, ids, 6);
    fill(plan, lengths, 2);
    CHECK(shape_after_run(plan, mask) == Extents{4, 3, 10});
}

TEST_CASE_METHOD(Echo, "a bound tensor gives its shape", "[sizes]") {
    const Value x = input({batch, tokens});
    Plan plan = plan_of({x});
    plan.bind(x, Tensor(device(), f32, {3, 4}));
    CHECK(shape_after_run(plan, x) == Extents{3, 4});
    plan.bind(x, Tensor(device(), f32, {12}));
    CHECK_ERROR(ArgumentError, "has no value", plan.run());
    plan.set(batch, 2);
    CHECK(shape_after_run(plan, x) == Extents{2, 6});
}

TEST_CASE_METHOD(Echo, "a lone symbol that a count leaves open is not guessed", "[sizes]") {
    const Value floor_half = input({tokens / 2}), other_half = input({tokens - tokens / 2});
    const Value counted = arange(graph, tokens);
    Plan open = plan_of({floor_half, counted}), settled = plan_of({floor_half, other_half, counted});
    fill(open, floor_half, 3);
    CHECK_ERROR(ArgumentError, "'tokens' has no value", open.run());
    fill(settled, floor_half, 3);
    fill(settled, other_half, 4);
    CHECK(shape_after_run(settled, counted) == Extents{7});
}

}  // namespace
}  // namespace quern::test
