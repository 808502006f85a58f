#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/stated.hpp"

namespace quern::test {
namespace {

TEST_CASE("views and copies agree with PyTorch", "[copies][fixture]") {
    Fixture f("copies");
    const Value x = f["x"];
    f.check("permute", contiguous(permute(x, {2, 0, 1})));
    f.check("slice", reshape(slice(transpose(x, 0, 2), 0, 1, -1), {4, -1}));
    f.check("cast", cast(x * 3, i32));
    f.check("repeat", repeat(x, {2, 1, 2, 3}));
    f.check("concat", concat({x, f["block"], x}, -2));
    f.check("pad", pad(x, {{2, 1}, {0, 3}}));
    f.check("pad with a value", pad(x, {{.before = 1}}, {.value = -7}));
    f.check("pad by reflection", pad(x, {{1, 2}, {3, 1}}, {.mode = PadMode::reflect}));
    f.check("roll", roll(x, {5, -1, 1}, {2, 1, -1}));
}

TEST_CASE("construction and indexing agree with PyTorch", "[copies][fixture]") {
    Fixture f("copies");
    const Value x = f["x"], block = f["block"];
    f.check("arange", arange(f.graph, 3, 20, {.step = 4}));
    f.check("arange downward", arange(f.graph, 5, -4, {.step = -3, .type = f16}));
    f.check("arange of floats", arange(f.graph, 0.5, 2.1, {.step = 0.25}));
    f.check("arange of large integers", arange(f.graph, 1e7 + 1, 4e7, {.step = 1e7, .type = i32}), 0);
    f.check("full", full(f.graph, f32, {2, 3}, 1.5));
    f.check("diag", diag(x));
    f.check("diag_mask", diag_mask(x, {.past = 1}));
    f.check("diag_mask with zeros", diag_mask(x, {.value = 0}));
    f.check("gather", gather(x, 1, f["indices"]));
    f.check("get_rows", get_rows(x, f["picks"]));
    f.check("get_rows of a batch", get_rows(x, f["indices"], {.batch_axes = 1}));
    f.check("set_rows", set_rows(transpose(x, 0, 1), f["places"], block));
    f.check("set_slice", set_slice(x, 1, -2, block));
    f.check("add_slice", add_slice(x, {1, 0, 1}, slice(slice(block, 0, 0, 1), 2, 0, 2)));
}

TEST_CASE("copies follow symbolic sizes", "[copies]") {
    Case c;
    const Size n = c.symbol("n", {5, 1, 0, 70}), shift = c.symbol("shift", {1, 0, 3, 200});
    const Value x = c.input(f32, {n, 3, 48});
    c.check({pad(x, {{shift, 70 - n}, {1, 0}, {4, 8}}, {.value = -inf}), roll(x, {shift, -1}, {0, 2}),
             diag_mask(transpose(x, 0, 1), {.past = shift})},
            {.own = false, .gpu = true});
}

TEST_CASE("set_slice writes state in place, even from that state, and copies anything else", "[copies][state]") {
    Case c;
    const Size n = c.symbol("n", {1, 4, 0}), first = c.symbol("first", {8, 0, 3});
    const Value history = c.state(f32, {900, 16}), table = c.input(f32, {9, 16});
    set_slice(history, 0, 1, slice(history, 0, 0, -1));
    c.check({set_slice(table, 0, first, c.input(f32, {n, 16})), contiguous(table)});
}

TEST_CASE("a bad index in gather is reported, and stops later writes to state", "[copies][mistakes]") {
    Graph g;
    Tensor totals(device(), f32, {3});
    totals.write(std::vector<float>{10, 20, 30});
    const Value x = g.input("x", f32, {3}), indices = g.input("indices", i32, {2});
    add_slice(g.state(totals), 0, 1, gather(x, 0, indices));
    Plan plan = compile(g, {}, device());
    plan.set(x, std::vector<float>{1, 2, 3});
    plan.set(indices, std::vector{2, 3});
    CHECK_ERROR(ArgumentError, "gather: the index 3 is outside axis 0 of f32[3]", plan.run());
    plan.set(indices, std::vector{2, 0});
    plan.run();
    CHECK(totals.read<float>() == std::vector<float>{10, 23, 31});
}

TEST_CASE("copies take every plain type, views and empty tensors", "[copies][.][slow]") {
    const auto [type, width] = GENERATE(table<Type, int>({{f32, 32}, {f16, 13}, {i64, 40}, {i8, 9}}));
    const Forms forms = GENERATE(Forms{}, Forms{.own = false, .small_gpu = true});
    if (is_gpu() && !forms.own) return;
    Case c;
    const Size n = c.symbol("n", {37, 0, 1});
    const double limit = type == i64 ? 1e12 : 100;
    const Value x = c.input(type, {n, 3, width}, uniform(-limit, limit)), turned = transpose(x, 0, 2);
    add_slice(c.state(type, {width + 2, 3, 40}), {1, 0, 2}, turned);
    c.check(
        {repeat(x, {2, 1, 2, 3}), concat({x, slice(x, 1, 0, 0), slice(x, 1, 1, 2)}, 1), concat({turned, turned}, -1),
         pad(x, {{2, 1}, {4, 8}}, {.mode = PadMode::reflect}), pad(x, {{1, 2}, {}, {}}), roll(x, {-8}, {2}), diag(x),
         diag_mask(x, {.past = n - 2, .value = 3}), gather(turned, 1, c.input(i64, {width - 1, 5, n}, below(3))),
         arange(c.graph, n, 3 * n, {.step = 2, .type = type}), full(c.graph, type, {n, width}, -3)},
        forms);
}

TEST_CASE("copies refuse operands that do not suit them", "[copies][mistakes]") {
    Graph g;
    const Value x = g.input("x", f32, {2, 3}), ids = g.input("ids", i32, {3, 3});
    CHECK_ERROR(GraphError, "repeat: f32[2, 3] needs 2 or more counts, not 1", repeat(x, {2}));
    CHECK_ERROR(GraphError, "the count -1 is negative", repeat(x, {1, -1}));
    CHECK_ERROR(GraphError, "f32[2, 3] and f32[3, 2] may differ only on axis 0", concat({x, transpose(x)}, 0));
    CHECK_ERROR(GraphError, "there are no parts", concat({}, 0));
    CHECK_ERROR(GraphError, "f32[2, 3] does not have 3 axes", pad(x, {{}, {}, {}}));
    CHECK_ERROR(GraphError, "a padding of -1 on axis 1 of f32[2, 3] is negative", pad(x, {{.after = -1}}));
    CHECK_ERROR(GraphError, "too long to reflect", pad(x, {{.before = 3}}, {.mode = PadMode::reflect}));
    CHECK_ERROR(GraphError, "2 shifts for 1 axes", roll(x, {1, 2}, {0}));
    CHECK_ERROR(GraphError, "the step cannot be 0", arange(g, 0, 5, {.step = 0}));
    CHECK_ERROR(GraphError, "ends before it begins", arange(g, 5, 0));
    CHECK_ERROR(GraphError, "does not fit into i8", arange(g, 129, {.type = i8}));
    CHECK_ERROR(GraphError, "does not fit into i8", arange(g, 0.0, 129.0, {.type = i8}));
    CHECK_ERROR(GraphError, "arange: i32 cannot hold 0.5", arange(g, 0, 5, {.step = 0.5, .type = i32}));
    CHECK_ERROR(GraphError, "only one size may be -1", reshape(x, {-1, -1}));
    const Size count = g.symbol("count", {.min = 0, .max = 4});
    CHECK_ERROR(GraphError, "since 2 * count may be zero", reshape(g.input("rows", f32, {count, 6}), {2 * count, -1}));
    CHECK_ERROR(GraphError, "a symbolic limit needs whole numbers", arange(g, 0.5, g.symbol("n", {.max = 9})));
    CHECK_ERROR(GraphError, "i32 cannot hold -inf", diag_mask(ids));
    CHECK_ERROR(GraphError, "which is smaller on axis 0", gather(x, 1, ids));
    CHECK_ERROR(GraphError, "[1, 4) on axis 1 of f32[2, 3] is out of range", set_slice(x, {0, 1}, x));
    CHECK_ERROR(GraphError, "i32[3, 3] cannot be written into f32[2, 3]", add_slice(x, {0, 0}, ids));
    CHECK_ERROR(GraphError, "may differ only on axis 0", set_slice(x, 0, 0, slice(x, 1, 0, 2)));
}

}  // namespace
}  // namespace quern::test
