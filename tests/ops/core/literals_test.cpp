// An integer that a program writes into a graph keeps all its digits.
#include <limits>

#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/own_ops.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

using Longs = std::vector<std::int64_t>;
constexpr std::int64_t odd_long = 9007199254740993, least_long = std::numeric_limits<std::int64_t>::min(),
                       greatest_long = std::numeric_limits<std::int64_t>::max();

TEST_CASE("integer literals are exact in kernels, in references and in graph files", "[literals]") {
    Graph g;
    const Value x = g.input("x", i64, {2});
    const std::vector<std::pair<Value, Longs>> rows{
        {x + odd_long, {odd_long, 2 * odd_long}},
        {std::uint64_t{odd_long} - x, {odd_long, 0}},
        {x * 6364136223846793005, {0, static_cast<std::int64_t>(std::uint64_t{odd_long} * 6364136223846793005U)}},
        {equal(x, odd_long - 1) + 2 * less(odd_long - 1, x) + 4 * equal(odd_long, x), {0, 6}},
        {clamp(x, odd_long + 2, greatest_long), {odd_long + 2, odd_long + 2}},
        {where(x, greatest_long, least_long), {least_long, greatest_long}},
        {where(x, 16777217, 0), {0, 16777217}},
        {full(g, i64, {2}, -odd_long), {-odd_long, -odd_long}},
        {arange(g, 1, 3 * odd_long, {.step = odd_long, .type = i64}), {1, odd_long + 1, 2 * odd_long + 1}},
        {arange(g, least_long, least_long + 2, {.type = i64}), {least_long, least_long + 1}},
        {pad(x, {{1, 0}}, {.value = greatest_long}), {greatest_long, 0, odd_long}},
        {diag_mask(reshape(x, {1, 2}), {.value = -odd_long}), {0, -odd_long}},
        {sum(x + 2), {odd_long + 4}}};
    std::vector<Value> outputs;
    outputs.reserve(rows.size());
    for (const auto& [value, expected] : rows) outputs.push_back(value);
    const ScratchFolder folder;
    save_graph(folder / "long.quern", g, outputs);
    const LoadedGraph loaded = load_graph(folder / "long.quern", device());

    Plan plan = compile(loaded.graph, loaded.outputs, device(), {.debug = {.check_steps = true}});
    plan.set(loaded["x"], Longs{0, odd_long});
    plan.run();
    for (std::size_t i = 0; i < rows.size(); ++i) {
        CAPTURE(i);
        CHECK(plan.read<std::int64_t>(loaded.outputs[i]) == rows[i].second);
    }
}

TEST_CASE("a literal that its type cannot hold is refused with its own digits", "[literals]") {
    Graph g;
    CHECK_ERROR(GraphError, "i32 cannot hold 9007199254740993", g.input("x", i32, {1}) + odd_long);
    CHECK_ERROR(GraphError, "i64 cannot hold", full(g, i64, {}, std::uint64_t{1} << 63));
    CHECK_ERROR(GraphError, "i8 cannot hold -129", full(g, i8, {}, -129));
    CHECK(full(g, i8, {}, -128).type() == i8);
    CHECK(where(g.input("c", i32, {1}), 1, -1000000000).type() == f32);
}

TEST_CASE("a host op keeps long integers, or refuses them", "[literals]") {
    const bool knows_integers = GENERATE(false, true);
    const auto reference = [=](const Attributes&, const std::vector<HostArray>& x, std::vector<HostArray>& y) {
        y[0].values[0] = x[0].values[0] + 1;
        if (knows_integers) y[0].set_integer(0, x[0].integer(0) + 1);
    };
    Graph g(with_own_op({.name = "app.next", .reference = reference}));
    const Value x = g.input("x", i64, {1}), y = g.apply("app.next", {x})[0];
    Plan plan = compile(g, {y}, device());
    const auto next = [&](std::int64_t value) { return result_for<std::int64_t>(plan, x, Longs{value}, y)[0]; };
    CHECK(next(7) == 8);
    if (knows_integers)
        CHECK(next(odd_long) == odd_long + 1);
    else
        CHECK_ERROR(ArgumentError, "would round 9007199254740993", next(odd_long));
}

}  // namespace
}  // namespace quern::test
