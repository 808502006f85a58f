// Casts, views, rope, get_rows and set_rows.
#include <cmath>

#include "tests/support/stated.hpp"

namespace quern::test {
namespace {

TEST_CASE("cast rounds floats to nearest even", "[cast]") {
    Case c;
    const Value x = given(c, f32, {2049, 2051, 65519, 65520, 0x1p-24, 0x1p-26, -inf, nan});
    check_result(c, cast(x, f16), {2048, 2052, 65504, inf, 0x1p-24, 0, -inf, nan});
    const Value ties = cast(cast(given(c, f32, {257, 259, 258.5, -261}), bf16), i32);
    check_result(c, ties, {256, 260, 258, -260});
}

TEST_CASE("cast to integers saturates floats and wraps integers", "[cast]") {
    Case c;
    check_result(c, cast(given(c, f32, {1.9, -1.9, 300, -inf, nan}), i8), {1, -1, 127, -128, 0});
    check_result(c, cast(given(c, i64, {5, -0x1p40 - 2, 40000}), i16), {5, -2, -25536});
    check_result(c, cast(given(c, i32, {7, -16777217}), f32), {7, -16777216});
}

TEST_CASE("cast decodes every block type in GGUF's order", "[cast]") {
    Case c;
    c.check({cast(c.input(q4_0, {3, 96}), f32), cast(c.input(q8_0, {2, 2, 32}), f16),
             cast(c.input(q4_k, {3, 512}), f32), cast(slice(c.input(q6_k, {3, 768}), 1, 256, 768), f32)});
}

TEST_CASE("views follow symbolic sizes", "[views]") {
    Case c;
    const Size n = c.symbol("n", {1, 4, 9}), first = c.symbol("first", {0, 5, 2});
    const Value x = c.input(f32, {n, 6, 5}), table = c.input(f16, {11, 7});
    c.check({transpose(x, 0, 2), reshape(transpose(x), {n, -1}), reshape(slice(x, 1, 2, 6), {n, 2, 2, 5}),
             slice(table, 0, first, first + n), slice(x, 0, n - 1, n), contiguous(x)});
}

TEST_CASE("views move the values that NumPy's would", "[views]") {
    Case c;
    const Value x = c.input(i32, {2, 3}, counting());
    check_result(c, transpose(x), {0, 3, 1, 4, 2, 5});
    CHECK(c.reference(slice(x, -1, 1, -1)) == std::vector<double>{1, 4});
    CHECK(c.reference(permute(reshape(x, {1, 2, 3}), {2, 0, 1})) == std::vector<double>{0, 3, 1, 4, 2, 5});
}

TEST_CASE("rope turns pairs by position times frequency", "[rope]") {
    Case c;
    const Value x = c.input(f32, {1, 1, 4}, repeating({1, 0, 0, 1})), position = given(c, i32, {2});
    const double a = 2, b = 0.2;
    check_result(c, rope(x, position, {.base = 100}), {std::cos(a), std::sin(a), -std::sin(b), std::cos(b)});
    check_result(c, rope(x, position, {.style = RopeStyle::neox, .base = 100}),
                 {std::cos(a), -std::sin(b), std::sin(a), std::cos(b)});
}

TEST_CASE("rope takes batches, views, part of a head and far positions", "[rope]") {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 9});
    const Value positions = c.input(i32, {tokens}, below(130000));
    const RopeOptions partial{.style = RopeStyle::neox, .width = 6, .frequency_factors = {1, 2, 8}};
    c.check({rope(slice(c.input(f32, {2, tokens, 9, 64}), 2, 1, 8), positions),
             rope(c.input(f16, {tokens, 3, 10}), positions, partial)},
            and_gpu);
}

TEST_CASE("get_rows reads plain tables", "[indexing]") {
    Case c;
    const Size n = c.symbol("n", {1, 50});
    const Value ids = c.input(i32, {n}, below(11)), grid = transpose(c.input(i64, {n, 2}, below(11)));
    c.check({get_rows(c.weight(f16, {11, 64}), ids), get_rows(transpose(c.input(f32, {11, 3, 5})), grid),
             get_rows(c.input(i32, {11}, counting(16777217)), ids)},
            and_gpu);
}

TEST_CASE("get_rows reads a weight that a product has had repacked", "[indexing]") {
    const auto [type, columns] =
        GENERATE(table<Type, int>({{q4_0, 512}, {q8_0, 96}, {q4_k, 512}, {q6_k, 768}, {bf16, 37}}));
    Case c;
    const Value table = c.weight(type, {515, columns}), x = c.input(f32, {1, columns});
    c.check({get_rows(table, c.input(i32, {9}, except(below(515), 0, 514))), mul_mat(x, table)}, {.gpu = type == q6_k});
}

TEST_CASE("get_rows picks values from each row of a weight that a product uses too", "[indexing]") {
    Case c;
    const Value table = c.weight(f32, {2, 3}, counting()), picks = c.input(i32, {2, 2}, repeating({2, 0, 1, 1}));
    const Value picked = get_rows(table, picks, {.batch_axes = 1});
    CHECK(c.reference(picked) == std::vector<double>{2, 0, 4, 4});
    c.check({picked, mul_mat(c.input(f32, {1, 3}), table)});
}

TEST_CASE("set_rows writes state in place, and copies anything else", "[indexing]") {
    Case c;
    const Size n = c.symbol("n", {1, 4, 2}), first = c.symbol("first", {8, 0, 3});
    const Value ids = c.input(i32, {n}, counting(first, 2)), rows = c.input(f32, {n, 2, 16}),
                table = c.input(f32, {9, 2, 16});
    set_rows(c.state(bf16, {9, 2, 16}), ids, rows);
    set_rows(c.state(f16, {9, 7}), ids, transpose(c.input(f32, {7, n})));
    c.check({set_rows(table, ids, rows), contiguous(table)}, and_gpu);
}

}  // namespace
}  // namespace quern::test
