#include <fmt/core.h>

#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/stated.hpp"

namespace quern::test {
namespace {

TEST_CASE("argsort and top_k agree with PyTorch on every axis", "[sorting][fixture]") {
    Fixture f("reductions");
    for (int axis = 0; axis < 3; ++axis) {
        f.check(fmt::format("argsort {}", axis), argsort(f["ties"], {.axis = axis}));
        f.check(fmt::format("argsort descending {}", axis), argsort(f["ties"], {.axis = axis, .descending = true}));
        const auto [values, indices] = top_k(f["x"], 2, {.axis = axis});
        f.check(fmt::format("top_k values {}", axis), values);
        f.check(fmt::format("top_k indices {}", axis), indices);
        f.check(fmt::format("top_k smallest {}", axis), top_k(f["x"], 3, {.axis = axis, .smallest = true}).indices);
    }
}

TEST_CASE("argsort is stable, and puts NaN above all", "[sorting]") {
    Case c;
    const Value x = given(c, f32, {2, nan, -inf, 2, 0, -0.0, inf});
    check_result(c, argsort(x), {2, 4, 5, 0, 3, 6, 1});
    check_result(c, argsort(x, {.descending = true}), {1, 6, 0, 3, 4, 5, 2}, and_gpu);
}

TEST_CASE("argsort takes any axis and long rows", "[sorting]") {
    Case c;
    const Size n = c.symbol("n", {1025, 151936, 1, 1024});
    c.check({argsort(c.input(f32, {2, n})), argsort(c.input(i16, {45, 3}, uniform(-9, 9)), {.axis = 0})},
            and_small_gpu);
}

TEST_CASE("top_k takes the first of equal values from long rows", "[sorting]") {
    Case c;
    const auto [values, indices] =
        top_k(c.input(f32, {2, c.symbol("n", {9000, 40, 1025})}, except(below(900), 7, nan)), 40);
    c.check({values, indices}, and_small_gpu);
}

TEST_CASE("top_k takes any k, axis and type", "[sorting][.][slow]") {
    const auto [type, columns, k] = GENERATE(table<Type, int, int>(
        {{f32, 151936, 40}, {f16, 8, 1}, {i32, 70000, 256}, {bf16, 5000, 1500}, {f32, 300, 300}}));
    Case c;
    const Value x = c.input(type, {c.symbol("n", {2, 0}), columns}, uniform(-1e4, 1e4));
    const auto [values, indices] = top_k(x, c.symbol("k", {k, 1}));
    c.check({values, indices, top_k(transpose(x), k, {.axis = 0, .smallest = true}).indices}, and_gpu);
}

TEST_CASE("top_k refuses a k beyond the axis", "[sorting][mistakes]") {
    Graph g;
    CHECK_ERROR(GraphError, "top_k: k is 4, but must be from 0 to 3", top_k(g.input("x", f32, {5, 3}), 4));
}

}  // namespace
}  // namespace quern::test
