// NVIDIA's attention of one query for each of many sequences, which cuts their keys into equal runs.
#include <cmath>

#include "ops/src/defs/attention/attention.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test::many_sequences {
namespace {

constexpr Forms usual_variant{.exact = false, .rivals = false};

bool is_ampere_or_later() { return device().capabilities().compute_capability >= 80; }

struct Heads {
    std::int64_t of_q, of_keys, key_width, value_width;
    Type type = f16;
    bool normed = false;
    RopeOptions rope{};
};

/// One layer's step: each sequence writes a key and a value to any row of the pages that all read, perhaps to the same.
Value paged_step(Case& c, const Size& sequences, const Heads& heads, const Fill& lengths, AttentionOptions options) {
    constexpr std::int64_t page_size = 16, pages = 40;
    const Value positions = c.input(i32, {sequences}, below(500));
    const Value rows = c.input(i32, {sequences}, except(except(below(pages * page_size), 0, 5), 2, 5));
    const auto fresh = [&](std::int64_t count, std::int64_t width) {
        const Value x = c.input(f32, {sequences, count, width});
        return heads.normed ? rms_norm(x) : x;
    };
    const auto turned = [&](const Value& x) {
        return rope(heads.normed ? x * c.weight(f32, {heads.key_width}, uniform(0.5, 2)) : x, positions, heads.rope);
    };
    const auto cached = [&](const Value& x) {
        return set_rows(c.state(heads.type, {pages * page_size, heads.of_keys, x.size(2).value()}), rows, x);
    };
    const Value q = turned(fresh(heads.of_q, heads.key_width)),
                k = cached(turned(fresh(heads.of_keys, heads.key_width)));
    const Value v = cached(fresh(heads.of_keys, heads.value_width));
    options.causal = true;
    options.lengths = c.input(i32, {sequences}, lengths);
    options.page_table = {c.input(i32, {sequences, 200}, below(pages)), page_size};
    return attention(reshape(q, {sequences, 1, heads.of_q, heads.key_width}), k, v, options);
}

TEST_CASE("the norms, rope, writes and attention of many sequences are one step on NVIDIA", "[attention][described]") {
    Capabilities ampere = hopper();
    ampere.compute_capability = 80;
    Case c;
    const Heads heads = GENERATE(Heads{32, 8, 128, 128}, Heads{64, 8, 64, 64}, Heads{8, 4, 256, 256, bf16, true});
    const std::int64_t most = GENERATE(8, 128);
    const Value y = paged_step(c, c.symbol("sequences", {2, most}), heads, below(9), {});
    for (const Capabilities& described : {hopper(), ampere}) {
        const detail::StepList list = detail::Planner({.device = described}).plan(c.graph, {y}).lists.back();
        REQUIRE(list.steps.size() == 1);
        CHECK(list.steps[0].variant_name(list.tasks[0]) == "nvidia/sequences_step");
        CHECK(list.steps[0].launch.traits->chainable == (most == 8));
        CHECK(list.steps[0].launch.local_bytes < (described.compute_capability == 90 ? 200 << 10 : 48 << 10));
    }
}

TEST_CASE("the reference of a step of many sequences does what its ops do", "[attention][places]") {
    const auto wave = [](double rate) { return [=](const Spot& spot) { return std::sin(rate * double(spot.index)); }; };
    const auto result = [&](bool is_fused) {
        Case c;
        const Value keys = c.state(f32, {8, 2, 4}, wave(1)), values = c.state(f32, {8, 2, 4}, wave(2));
        const Value q = c.input(f32, {3, 6, 4}, wave(3)), k = c.input(f32, {3, 2, 4}, wave(4)),
                    v = c.input(f32, {3, 8}, wave(5));
        const Value rows = c.input(i32, {3}, repeating({5, 2, 5})), pages = c.input(i32, {3, 2}, repeating({2, 1, 0}));
        if (!is_fused) {
            const Value written = set_rows(values, rows, reshape(v, k.shape()));
            return c.reference(attention(reshape(q, {3, 1, 6, 4}), set_rows(keys, rows, k), written,
                                         {.scale = 1, .page_table = PageTable{pages, 2}}));
        }
        detail::AttentionStepAttributes step;
        step.page_size = 2, step.rows = 8, step.batched = true;
        return c.reference(
            c.graph.apply("attention_step", {keys, values, rows, q, k, v, pages}, Attributes::from(step))[2]);
    };
    CHECK(difference(result(true), result(false), 1e-6) == "");
}

TEST_CASE("sequences of equal and of very unequal lengths are cut into runs", "[attention][nvidia][sequences]") {
    if (!is_ampere_or_later()) SKIP("needs an NVIDIA GPU from Ampere on");
    const auto [most, lengths] = GENERATE(table<std::int64_t, Fill>({{8, repeating({577})},
                                                                     {32, repeating({3, 3200, 0, 129, 1, 40, 700})},
                                                                     {128, below(90)},
                                                                     {200, except(below(9), 150, 3111)}}));
    CAPTURE(most);
    Case c;
    const Size sequences = c.symbol("sequences", {most, 2, most / 2 + 1});
    CHECK(c.check({paged_step(c, sequences, {32, 8, 128, 128}, lengths, {})}, usual_variant)
              .variants.contains("attention_step nvidia/sequences_step"));
}

TEST_CASE("many sequences take every option, and odd and wide heads", "[attention][nvidia][sequences]") {
    if (!is_ampere_or_later()) SKIP("needs an NVIDIA GPU from Ampere on");
    const Heads heads =
        GENERATE(Heads{16, 2, 64, 64, f16, false, {.style = RopeStyle::neox}}, Heads{6, 2, 88, 136, bf16},
                 Heads{8, 4, 256, 256, f16, true, {.style = RopeStyle::neox, .width = 64}},
                 Heads{3, 3, 24, 24, bf16, true}, Heads{14, 1, 192, 128});
    CAPTURE(heads.key_width);
    Case c;
    const AttentionOptions options{
        .window = 300, .max_bias = 4, .soft_cap = 5, .sinks = c.input(f32, {heads.of_q}), .ring = true};
    const Fill lengths = repeating({100001, 0, 7, 299, 301, 3300});
    CHECK(c.check({paged_step(c, c.symbol("sequences", {19, 3}), heads, lengths, options)}, usual_variant)
              .variants.contains(heads.key_width == heads.value_width ? "attention_step nvidia/sequences_step"
                                                                      : "attention nvidia/sequences"));
}

TEST_CASE("many sequences leave their result woven for a product", "[attention][nvidia][sequences]") {
    const Heads heads = GENERATE(Heads{8, 2, 128, 128}, Heads{4, 2, 64, 96});
    Case c;
    const Size sequences = c.symbol("sequences", {40, 33});
    const Value attended = paged_step(c, sequences, heads, repeating({40, 0, 900}), {});
    const std::int64_t width = heads.of_q * heads.value_width;
    const Value y = mul_mat(reshape(attended, {sequences, width}), c.weight(q4_0, {1024, width}));
    CHECK_THAT(explain(c.graph, {y}, hopper()),
               ContainsSubstring("rounded to f16") && !ContainsSubstring("kernel weave"));
    if (!is_ampere_or_later()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check({y}, usual_variant);
}

TEST_CASE("many sequences read no key past their lengths, in caches of their own", "[attention][nvidia][sequences]") {
    if (!is_ampere_or_later()) SKIP("needs an NVIDIA GPU from Ampere on");
    Case c;
    const Fill spoilt = [](const Spot& spot) { return spot.index / 128 % 300 < 203 ? uniform(-2, 2)(spot) : NAN; };
    const Value k = c.input(f16, {5, 300, 2, 64}, spoilt), v = c.input(f16, k.shape(), spoilt);
    // Lengths that an earlier step computes cannot be read ahead.
    const Value lengths = c.input(i32, {5}, repeating({202, 7, 100})) + 1;
    const Value q = c.input(f32, {5, 1, 4, 64}, uniform(-1e6, 1e6));
    c.check({attention(q, k, v, {.scale = -1e-7F, .lengths = lengths})}, usual_variant);
}

TEST_CASE("a bad row of one among many sequences makes the run throw, and none is written", "[attention][sequences]") {
    Graph g;
    const Tensor keys(device(), f16, {8, 1, 8}), values(device(), f16, {8, 1, 8});
    const Value x = g.input("x", f32, {3, 1, 8}), rows = g.input("rows", i32, {3}),
                pages = g.input("pages", i32, {3, 1});
    const Value k = set_rows(g.state(keys), rows, x), v = set_rows(g.state(values), rows, x);
    const Value y = attention(reshape(x, {3, 1, 1, 8}), k, v, {.page_table = PageTable{pages, 2}});
    Plan plan = compile(g, {y}, device());
    plan.set(x, std::vector<float>(24, 0.5));
    plan.set(pages, std::vector<std::int32_t>{0, 1, 2});
    plan.set(rows, std::vector<std::int32_t>{0, 8, 4});
    CHECK_ERROR(ArgumentError, "the index 8 is outside the rows", plan.run());
    plan.set(rows, std::vector<std::int32_t>{7, 7, 6});
    plan.run();
    CHECK(plan.read<float>(y) == std::vector<float>(24, 0));
    plan.set(pages, std::vector<std::int32_t>{3, 3, 3});
    plan.set(rows, std::vector<std::int32_t>{0, 1, 2});
    plan.run();
    CHECK(plan.read<float>(y) == std::vector<float>(24, 0.5));
}

TEST_CASE("a bad page or length of one among many sequences makes the run throw", "[attention][places][sequences]") {
    Graph g;
    const Value q = g.input("q", f32, {3, 1, 1, 8}), pool = g.input("pool", f16, {8, 1, 8});
    const Value pages = g.input("pages", i32, {3, 2}), lengths = g.input("lengths", i32, {3});
    const Value y = attention(q, pool, pool, {.lengths = lengths, .page_table = PageTable{pages, 2}});
    Plan plan = compile(g, {y}, device());
    plan.set(q, std::vector<float>(24, 1));
    plan.set(pool, std::vector<float>(64, 3));
    plan.set(pages, std::vector<std::int32_t>{0, 1, 2, -1, 3, 4});
    plan.set(lengths, std::vector<std::int32_t>{4, 2, 3});
    CHECK_ERROR(ArgumentError, "the page 4 is outside the pool", plan.run());
    plan.set(lengths, std::vector<std::int32_t>{5, 2, 2});
    CHECK_ERROR(ArgumentError, "the length 5 does not fit", plan.run());
    plan.set(lengths, std::vector<std::int32_t>{4, 2, 2});
    plan.run();
    CHECK(plan.read<float>(y) == std::vector<float>(24, 3));
}

}  // namespace
}  // namespace quern::test::many_sequences
