// State: its versions, its views, and what a refused run leaves of it.
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<std::int32_t>;

TEST_CASE("a full cache or a bad id is refused, and state is left alone", "[mistakes]") {
    const Tensor cache(device(), f32, {4, 1});
    Graph g;
    const Size past = g.symbol("past", {0, 4});
    const Value id = g.input("id", i32, {1}), position = g.input("position", i32, {1});
    const Value row = get_rows(g.weight(Weight("table", f32, {2, 1}, Floats{7, 8})), id);
    const Value seen = slice(set_rows(g.state(cache), position, row), 0, 0, past + 1);
    Plan plan = compile(g, {seen}, device());
    const auto step = [&](int token, int at, int before) {
        plan.set(id, Ids{token});
        plan.set(position, Ids{at});
        plan.set(past, before);
        plan.run();
        return plan.read<float>(seen);
    };
    CHECK(step(1, 0, 0) == Floats{8});
    CHECK_ERROR(ArgumentError, "get_rows: the index 2 is outside the rows of f32[2, 1]", step(2, 0, 0));
    CHECK_ERROR(ArgumentError, "the index -1 is outside", step(-1, 1, 1));
    CHECK_ERROR(ArgumentError, "set_rows: the index 4 is outside", step(0, 4, 3));
    CHECK_ERROR(ArgumentError, "of f32[4, 1] is out of range", step(0, 3, 4));
    CHECK_ERROR(ArgumentError, "'past' cannot be 5", step(0, 3, 5));
    CHECK(cache.read<float>() == Floats{8, 0, 0, 0});
    CHECK(step(0, 1, 1) == Floats{8, 7});
}

TEST_CASE("readers of a state run before the write that follows their version", "[state]") {
    Case c;
    const Value id = c.input(i32, {1}, below(3)), before = c.state(f32, {3, 5});
    c.symbol("runs", {1, 2, 3});
    const Value between = set_rows(before, id, c.input(f32, {1, 5}));
    const Value after = set_rows(between, id, c.input(f32, {1, 5}));
    c.check({silu(before), between, gelu(after), silu(between) + gelu(before)});
    CHECK_ERROR(GraphError, "has been written already", set_rows(before, id, slice(after, 0, 0, 1)));
    CHECK_ERROR(GraphError, "still needed as it was before this write", compile(c.graph, {before + after}, device()));
}

TEST_CASE("a write through a view of a state lands in that part of it", "[state]") {
    const Tensor tensor(device(), f32, {4, 1});
    Graph g;
    const Value id = g.input("id", i32, {1}), row = g.input("row", f32, {1, 1});
    set_rows(slice(g.state(tensor), 0, 2, 4), id, row);
    Plan plan = compile(g, {}, device());
    plan.set(id, Ids{1});
    plan.set(row, Floats{9});
    plan.run();
    CHECK(tensor.read<float>() == Floats{0, 0, 0, 9});
}

TEST_CASE("a state must be on the plan's device", "[state]") {
    Graph g;
    const Value y = silu(g.state(Tensor(Device::find(device().name()), f32, {3})));
    CHECK_ERROR(GraphError, "made with another Device", compile(g, {y}, device()));
}

}  // namespace
}  // namespace quern::test
