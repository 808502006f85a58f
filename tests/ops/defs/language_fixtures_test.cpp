// The references of products, attention and rope, beside what PyTorch and transformers give.
#include "quern/ops.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/fixture.hpp"

namespace quern::test {
namespace {

TEST_CASE("the references of products agree with PyTorch", "[product][experts][fixtures]") {
    Fixture f("products");
    f.check("mul_mat", mul_mat(f["x"], f["w"]));
    f.check("mul_mat of a vector", mul_mat(f["vector"], f["w"]));
    f.check("mul_mat of a matrix and a batch", mul_mat(f["w"], f["batch"]));
    f.check("mul_mat with shared matrices", mul_mat(f["x"], f["batch"]));
    f.check("mul_mat with shared tokens", mul_mat(f["x"], f["wide"]));
    f.check("mul_mat_id", mul_mat_id(f["tokens"], f["experts"], f["ids"]));
    f.check("mul_mat_id of a row for each choice", mul_mat_id(f["x"], f["experts"], f["ids"]));
    f.check("out_prod of vectors", out_prod(f["left"], f["right"]));
    f.check("out_prod", out_prod(f["x"], f["other"]));
}

TEST_CASE("the reference of attention agrees with PyTorch and transformers", "[attention][fixtures]") {
    Fixture f("attention");
    const auto check = [&](std::string_view name, const AttentionOptions& options) {
        f.check(name, attention(f["q"], f["k"], f["v"], options));
    };
    check("plain", {});
    check("causal", {.causal = true, .scale = 0.3F});
    check("masked", {.mask = f["mask"]});
    check("window", {.causal = true, .window = 3});
    check("window on both sides", {.window = 3});
    check("ALiBi", {.causal = true, .max_bias = 8});
    check("soft cap", {.causal = true, .soft_cap = 1.5});
    check("with sinks", {.causal = true, .sinks = f["sinks"]});
    check("with lengths", {.lengths = f["lengths"]});
    check("causal with lengths", {.causal = true, .lengths = f["lengths"]});
}

TEST_CASE("the reference of rope agrees with transformers", "[attention][fixtures]") {
    Fixture f("attention");
    // transformers makes its angles in f32, and these reach 60.
    constexpr double angle_rounding = 1e-5;
    const auto check = [&](std::string_view name, const Value& positions, const RopeOptions& options) {
        f.check(name, rope(f["x"], positions, options), angle_rounding);
    };
    const Value at = f["positions"], grid = f["grid"];
    constexpr RopeStyle neox = RopeStyle::neox;
    check("neox", at, {.style = neox, .base = 500});
    check("interleaved on half", at, {.base = 500, .width = 12});
    check("with factors", at, {.style = neox, .base = 500, .frequency_factors = f.floats("factors")});
    check("linear", at, {.style = neox, .base = 500, .stretch = 4});
    check("yarn", at, {.style = neox, .base = 500, .stretch = 4, .yarn = Yarn{.original_context = 256}});
    const Yarn unusual{.original_context = 256, .beta_fast = 8, .beta_slow = 2, .truncate = false, .magnitude = 1.5F};
    check("yarn with every setting", at, {.style = neox, .base = 500, .stretch = 4, .yarn = unusual});
    check("consecutive", grid, {.style = neox, .base = 500, .sections = {6, 4, 2}});
    check("alternating", grid,
          {.style = neox, .base = 500, .sections = {6, 4, 2}, .section_order = RopeSections::alternating});
    check("independent", slice(grid, 0, 0, 2),
          {.style = neox, .sections = {6, 6}, .section_order = RopeSections::independent});
}

}  // namespace
}  // namespace quern::test
