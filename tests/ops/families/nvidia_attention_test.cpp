// What NVIDIA's attention must get right because it runs on tensor cores, and which calls it takes.
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/masked_decoder.hpp"

namespace quern::test::tensor_attention {
namespace {

bool has_tensor_cores() { return device().capabilities().compute_capability >= 80; }

/// The kernels of a plan's steps, joined by spaces.
std::string kernels_for(const Graph& graph, const Value& y, const Capabilities& described) {
    const detail::Blueprint blueprint = detail::Planner({.device = described}).plan(graph, {y});
    const detail::StepList& list = blueprint.lists.back();
    std::string text = list.steps.back().variant_name(list.tasks.back());
    for (const detail::Step& step : list.steps) text += " " + step.launch.function;
    return text;
}

TEST_CASE("tensor cores take every head and type that fits", "[attention][described]") {
    Capabilities ampere = hopper();
    ampere.compute_capability = 80;
    const Type type = GENERATE(f32, f16, bf16, q8_0, q4_0);
    for (std::int64_t width = 8; width <= 512; width += 8) {
        if (width % block_size(type) != 0) continue;
        CAPTURE(name_of(type), width);
        Graph g;
        const Value q = g.input("q", f32, {40, 128, 4, width}), k = g.input("k", type, {40, 128, 4, width});
        const Value y = attention(q, k, k, {.mask = g.input("mask", f16, {128, 128})});
        CHECK(kernels_for(g, y, hopper()) == "nvidia/wgmma_attention attend");
        if (type != f32 || width <= 160) CHECK(kernels_for(g, y, ampere) == "nvidia/attention attend");
    }
}

TEST_CASE("long f32 sequences are split once, and long masks are read once", "[attention][described]") {
    Graph g;
    const Value x = g.input("x", f32, {2, 2048, 8, 40});
    CHECK(kernels_for(g, attention(x, x, x, {.mask = g.input("mask", f16, {2048, 2048})}), hopper()) ==
          "nvidia/wgmma_attention survey_mask pack_tiles attend");
}

TEST_CASE("keys that many sequences share are not copied for each", "[attention][described]") {
    Graph g;
    const Value q = g.input("q", f32, {64, 600, 1, 64}), k = g.input("k", f32, {1, 32768, 1, 64});
    CHECK(kernels_for(g, attention(q, k, k), hopper()) == "nvidia/wgmma_attention attend");
}

TEST_CASE("a few tokens of any batch are a link", "[attention][described]") {
    Graph g;
    const Value x = g.input("x", f32, {g.symbol("batch", {1, 32}), g.symbol("tokens", {1, 512}), 12, 64});
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(g, {attention(x, x, x)});
    for (const detail::StepList& list : blueprint.lists)
        if (list.tokens.max <= 32) CHECK(list.steps.at(0).launch.traits->chainable);
}

struct Sizes {
    std::int64_t queries, keys, width;
};
/// For a link, for a group that scales its own tiles, and for tiles that a launch packs.
auto each_way() { return Catch::Generators::values<Sizes>({{9, 27, 64}, {70, 330, 40}, {600, 3000, 24}}); }

Value filled_attention(Case& c, const Sizes& sizes, const Fill& q, const Fill& k, const Fill& v,
                       const AttentionOptions& options = {}) {
    const Extents keys{sizes.keys, 1, sizes.width};
    return attention(c.weight(f32, {sizes.queries, 1, sizes.width}, q), c.weight(f32, keys, k), c.weight(f32, keys, v),
                     options);
}

/// Holds each engine to the errors of f32 and of f16, which the harness's tolerance is too wide to show.
void check_errors(Case& c, const Value& y) {
    const std::vector<double> expected = c.reference(y);
    for (const std::string variant : {"", "nvidia/attention"})
        for (const auto& [precision, tolerance] : {std::pair{Precision::fast, 3e-6}, {Precision::fastest, 2e-3}}) {
            Plan plan =
                compile_with(c.graph, {y}, {device().capabilities(), {.precision = precision, .preferred = variant}});
            INFO(plan.explain());
            plan.run();
            const std::vector<float> actual = plan.read<float>(y);
            CHECK(difference(std::vector<double>(actual.begin(), actual.end()), expected, tolerance) == "");
        }
}

Fill around(double size) { return uniform(-2 * size, 2 * size); }

TEST_CASE("f32 attention keeps its error at any scale, and over many keys", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    const Sizes sizes = GENERATE(each_way());
    for (const double size : {1.0, 1e6, 1e-12, 1e33}) {
        Case c;
        // Values of one sign show whether sums are truncated.
        check_errors(
            c, filled_attention(c, sizes, around(1 / std::sqrt(size)), around(std::sqrt(size)), uniform(0, size)));
    }
}

TEST_CASE("a huge key or value takes no digits from those beside it", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    const Sizes sizes = GENERATE(each_way());
    const auto with_key_5 = [&](double value) -> Fill {
        return [=](const Spot& spot) { return spot.index / sizes.width == 5 ? value : around(1)(spot); };
    };
    const Fill hiding_key_5 = [&](const Spot& spot) { return spot.index % sizes.keys == 5 ? -HUGE_VAL : 0.0; };
    for (const double huge : {1e4, 1e9, 1e30, HUGE_VAL})
        for (const bool is_value : {false, true}) {
            CAPTURE(huge, is_value);
            Case c;
            check_errors(c, filled_attention(c, sizes, around(1), with_key_5(is_value ? 1 : huge),
                                             with_key_5(is_value ? huge : 1),
                                             {.mask = c.weight(f32, {sizes.keys}, hiding_key_5)}));
        }
}

TEST_CASE("a mask of the least float hides nothing from a row that has no other", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    const Sizes sizes = GENERATE(each_way());
    const Fill least = [&](const Spot& spot) {
        return spot.index / sizes.keys == 3 || spot.index % sizes.keys > 20 ? -0x1.fffffep127 : 0.0;
    };
    Case c;
    check_errors(c, filled_attention(c, sizes, around(1), around(1), around(1),
                                     {.mask = c.weight(f32, {sizes.queries, sizes.keys}, least)}));
}

TEST_CASE("tiles that a long mask hides are skipped, and no others", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    constexpr std::int64_t keys = 2400;
    Case c;
    const Size queries = c.symbol("queries", {1, 9, 150});
    const std::vector<Shape> shapes{Shape{queries, keys}, Shape{2, 4, queries, keys}, Shape{2, 1, 1, keys},
                                    Shape{4, 1, keys}};
    const Shape& shape = shapes[GENERATE(0, 1, 2, 3)];
    const Fill stretches = [](const Spot& spot) {
        const std::int64_t key = spot.index % keys, row = spot.index / keys;
        if (key < 130 || key > 1100 + 400 * (row % 3)) return row % 37 == 36 && key == 2 * row ? 1.0 : -HUGE_VAL;
        return key > 400 && key < 900 ? (row % 61 == 1 && key == 777 ? 3.0 : 0.0) : uniform(-1, 1)(spot);
    };
    const Value q = c.input(f32, {2, queries, 4, 64}), k = c.input(f16, {2, keys, 2, 64}), v = c.input(f16, k.shape());
    c.check({attention(q, k, v, {.mask = c.input(f16, shape, stretches)})});
}

TEST_CASE("tensor cores take wide heads, odd ones, and many short sequences", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    const auto [type, batch, tokens, width, value_width] =
        GENERATE(table<Type, int, int, int, int>({{f32, 1, 70, 512, 488},
                                                  {f16, 1, 197, 88, 296},
                                                  {bf16, 2, 77, 8, 56},
                                                  {q8_0, 1, 130, 96, 416},
                                                  {f32, 150, 5, 16, 8}}));
    Case c;
    const Value q = c.input(f32, {batch, tokens, 2, width}), k = c.input(type, q.shape());
    c.check({attention(q, k, c.input(type, {batch, tokens, 2, value_width}), {.scale = -0.05F})});
}

TEST_CASE("warps that only fetch bring many rows their keys", "[attention][nvidia]") {
    const auto [keys, width, window] =
        GENERATE(table<std::int64_t, std::int64_t, int>({{700, 128, 0}, {520, 128, 260}, {330, 256, 0}}));
    CAPTURE(width);
    Case c;
    const Value q = c.input(f32, {130, 34, width}), k = c.input(f16, {keys, 34, width});
    const auto first_keys_hidden = [](const Spot& spot) { return spot.index < 140 ? -INFINITY : 0; };
    const AttentionOptions options = window > 0 ? AttentionOptions{.causal = true, .window = window}
                                                : AttentionOptions{.mask = c.input(f16, {keys}, first_keys_hidden)};
    const Value y = attention(q, k, c.input(f16, {keys, 34, width}), options);
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(c.graph, {y});
    CHECK(blueprint.lists.at(0).steps.back().launch.defines.at("FETCH_WARPS") == "4");
    if (device().capabilities().compute_capability != 90) SKIP("needs NVIDIA's Hopper");
    c.check({y}, {.exact = false, .rivals = false});
}

TEST_CASE("attention leaves its result rounded for a product", "[attention][nvidia]") {
    const auto [type, width, size] =
        GENERATE(table<Type, int, double>({{f16, 64, 1}, {f16, 128, 1e7}, {bf16, 64, 1e-9}}));
    Case c;
    const Value q = c.input(f32, {3, 70, 4, width}), k = c.input(f32, {3, 70, 2, width});
    const Value attended = attention(q, k, c.input(f32, k.shape(), around(size)), {.causal = true});
    const Value y = mul_mat(reshape(attended, {3, 70, 4 * width}), c.weight(type, {128, 4 * width}));
    CHECK_THAT(kernels_for(c.graph, y, hopper()), !Catch::Contains("round_rows"));
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check({y});
}

TEST_CASE("a token's step on NVIDIA takes masks, rings and pages", "[attention][nvidia]") {
    if (!has_tensor_cores()) SKIP("needs an NVIDIA GPU from Ampere on");
    const DecoderForm form =
        GENERATE(DecoderForm{}, DecoderForm{.width = 128, .value_width = 128, .heads_first = true, .ring = true},
                 DecoderForm{.mask_by_head = true, .page_size = 16},
                 DecoderForm{.keys = bf16, .values = bf16, .width = 256, .value_width = 256, .ring = true});
    Case c;
    CHECK(c.check({masked_decoder(c, form)}).variants.contains("attention_step nvidia/attention_step"));
}

}  // namespace
}  // namespace quern::test::tensor_attention
