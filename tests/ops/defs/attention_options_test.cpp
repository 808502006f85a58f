#include <cmath>

#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

struct Operands {
    std::int64_t key_width = 64, value_width = 64;
    Type keys = f16, values = f16;
};

/// Two sequences in caches of 700 rows, with 2 heads of keys for 6 of q. The rows past a sequence's end hold NaN.
void check_sequences(const Operands& form, AttentionOptions options, bool with_sinks, const Forms& forms) {
    constexpr std::int64_t rows = 700, short_length = 45;
    Case c;
    const Size queries = is_gpu() ? c.symbol("queries", {1, 5, 20, 100, 300}) : c.symbol("queries", {1, 5, 50});
    const auto cache = [&](Type type, std::int64_t width) {
        return c.input(type, {2, rows, 2, width}, [=](const Spot& spot) {
            return spot.index / (2 * width) >= rows + short_length && is_float(type) ? std::nan("")
                                                                                     : uniform(-2, 2)(spot);
        });
    };
    const Value q = c.input(f32, {2, queries, 6, form.key_width});
    const Value k = cache(form.keys, form.key_width), v = cache(form.values, form.value_width);
    options.lengths = c.input(i32, {2}, repeating({rows, short_length}));
    if (with_sinks) options.sinks = c.input(f32, {6}, except(uniform(-1, 4), 2, -HUGE_VAL));
    c.check({attention(q, k, v, options)}, forms);
}

/// A layer's work on its KV cache, with the rope of a long-context vision model.
Coverage check_step_options(std::int64_t width, AttentionOptions options, bool with_sinks) {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 6, 1, 1, 40, 1}), past = c.symbol("past", {0, 1, 7, 257, 1000, 2999});
    const Value rows = c.input(i32, {tokens}, counting(past)), positions = c.input(i32, {3, tokens}, below(3000));
    const int eighth = static_cast<int>(width / 8);
    const auto fresh = [&](int heads) { return c.input(f32, {tokens, heads, width}); };
    const auto turned = [&](const Value& x) {
        return rope(x, positions,
                    {.style = RopeStyle::neox,
                     .stretch = 4,
                     .yarn = Yarn{.original_context = 1024},
                     .sections = {2 * eighth, eighth, eighth}});
    };
    const auto cached = [&](const Value& x) {
        return slice(set_rows(c.state(f16, {3000, 2, width}), rows, x), 0, 0, past + tokens);
    };
    const Value q = turned(fresh(6)), k = cached(turned(fresh(2))), v = cached(fresh(2));
    if (with_sinks) options.sinks = c.weight(f32, {6}, uniform(-1, 4));
    return c.check({attention(q, k, v, options)});
}

TEST_CASE("attention takes a window, ALiBi, a soft cap, sinks and lengths at once", "[attention][options]") {
    check_sequences({.value_width = 128}, {.causal = true, .window = 200, .max_bias = 8, .soft_cap = 2}, true, and_gpu);
}

TEST_CASE("attention reads keys and values in two block formats", "[attention][options]") {
    check_sequences({.keys = q8_0, .values = q4_0}, {.window = 30}, false, and_small_gpu);
}

TEST_CASE("one token's step keeps every option of attention and rope", "[attention][options]") {
    const Coverage coverage =
        check_step_options(64, {.causal = true, .window = 600, .max_bias = 2, .soft_cap = 3}, true);
    const Family family = device().capabilities().family;
    if (family == Family::cpu || family == Family::nvidia)
        CHECK(coverage.labels.contains("rope+rope+set_rows+set_rows+attention"));
}

TEST_CASE("attention reads the rows just written to a quantized cache", "[.][slow][attention][options]") {
    Case c;
    const Size tokens = c.symbol("tokens", {5, 1, 1}), past = c.symbol("past", {0, 5, 99});
    const Value rows = c.input(i32, {tokens}, counting(past));
    const auto cached = [&] {
        return slice(set_rows(c.state(q8_0, {104, 2, 64}), rows, c.input(f32, {tokens, 2, 64})), 0, 0, past + tokens);
    };
    const Value q = c.input(f32, {tokens, 4, 64}), k = cached(), v = cached();
    c.check({attention(q, k, v, {.causal = true})});
}

TEST_CASE("attention takes each option alone", "[.][slow][attention][options]") {
    const AttentionOptions options =
        GENERATE(AttentionOptions{}, AttentionOptions{.causal = true, .window = 1}, AttentionOptions{.window = 333},
                 AttentionOptions{.max_bias = 8}, AttentionOptions{.causal = true, .soft_cap = 50});
    check_sequences({}, options, false, and_gpu);
}

TEST_CASE("attention takes wide heads and every type of cache", "[.][slow][attention][options]") {
    const Operands form =
        GENERATE(Operands{256, 256}, Operands{192, 128}, Operands{128, 128, q8_0, q8_0}, Operands{256, 256, q4_0, q4_0},
                 Operands{96, 32, f32, q8_0}, Operands{64, 40, q4_0, bf16}, Operands{64, 64, iq4_nl, mxfp4},
                 Operands{64, 64, q5_1, q4_1});
    check_sequences(form, {.causal = true}, true, and_gpu);
}

TEST_CASE("a windowed layer with heads of 256", "[.][slow][attention][options]") {
    check_step_options(256, {.causal = true, .window = 512}, false);
}

TEST_CASE("attention on seeded random shapes and options", "[.][slow][attention][options]") {
    const unsigned seed = GENERATE(range(1U, 7U));
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return static_cast<int>(random() % most) + 1; };
    const int batches = up_to(3), queries = up_to(70), keys = up_to(400), key_heads = up_to(3);
    const int heads = key_heads * up_to(5), key_width = 8 * up_to(16),
              value_width = up_to(2) == 1 ? key_width : up_to(90);
    Case c(seed);
    const Value q = c.input(f32, {batches, queries, heads, key_width});
    const Value k = c.input(f16, {batches, keys, key_heads, key_width});
    const Value v = c.input(f16, {batches, keys, key_heads, value_width});
    AttentionOptions options{.causal = up_to(2) == 1, .window = up_to(keys), .max_bias = up_to(2) == 1 ? 8.F : 0.F};
    if (up_to(2) == 1) options.lengths = c.input(i32, {batches}, below(keys + 1));
    if (up_to(3) == 1) options.mask = c.input(f16, {queries, keys});
    c.check({attention(q, k, v, options)}, and_small_gpu);
}

TEST_CASE("rope takes positions for each sequence and section", "[attention][options]") {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 9});
    const Value x = c.input(f16, {2, tokens, 3, 40}), positions = c.input(i32, {2, 2, tokens}, below(100000));
    c.check(
        {rope(x, positions, {.width = 24, .stretch = 8, .yarn = Yarn{.original_context = 64}, .sections = {8, 4}})});
}

TEST_CASE("a length outside the keys makes the run throw", "[attention][options]") {
    Graph g;
    const Value x = g.input("x", f32, {1, 1, 1, 8}), lengths = g.input("lengths", i32, {1});
    const Value y = attention(x, x, x, {.lengths = lengths});
    Plan plan = compile(g, {y}, device());
    plan.set(x, std::vector<float>(8, 3));
    for (const std::int32_t length : {2, -1}) {
        plan.set(lengths, std::vector{length});
        CHECK_ERROR(ArgumentError, "the length " + std::to_string(length) + " does not fit the keys", plan.run());
    }
    CHECK(result_for(plan, lengths, std::vector<std::int32_t>{1}, y) == std::vector<float>(8, 3));
}

TEST_CASE("attention and rope name a bad option", "[attention][options]") {
    Graph g;
    const Value x = g.input("x", f32, {5, 4, 256}), three = g.input("three", f32, {3}), at = g.input("at", i32, {5});
    const Value blocks = g.input("blocks", q4_k, {5, 4, 256});
    CHECK_ERROR(GraphError, "a window of 0 holds no key", attention(x, x, x, {.window = 0}));
    CHECK_ERROR(GraphError, "the soft cap cannot be -1", attention(x, x, x, {.soft_cap = -1}));
    CHECK_ERROR(GraphError, "max_bias cannot be -1", attention(x, x, x, {.max_bias = -1}));
    CHECK_ERROR(GraphError, "the sinks must be f32[4], not f32[3]", attention(x, x, x, {.sinks = three}));
    CHECK_ERROR(GraphError, "the lengths must be i32[1], not i32[5]", attention(x, x, x, {.lengths = at}));
    CHECK_ERROR(GraphError, "floats or blocks of 32", attention(x, blocks, x));
    CHECK_ERROR(GraphError, "the sections must share out 128 pairs", rope(x, at, {.sections = {64, 32}}));
    CHECK_ERROR(GraphError, "the positions must be i32[2, 5]", rope(x, at, {.sections = {64, 64}}));
    CHECK_ERROR(GraphError, "must be positive", rope(x, at, {.stretch = 0}));
    CHECK_ERROR(GraphError, "YaRN needs the original context", rope(x, at, {.stretch = 2, .yarn = Yarn{}}));
}

}  // namespace
}  // namespace quern::test
