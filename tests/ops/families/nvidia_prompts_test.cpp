// NVIDIA's kernels for the prompts of mixtures of experts and of delta nets.
#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <set>

#include "graph/src/plan/pace.hpp"
#include "quern/ops.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

constexpr Forms planners_choice{.rivals = false};

Value unread_matrices(Graph& g, Type type, const Extents& shape) {
    return g.weight(Weight::from_rows("w", type, shape, [](std::int64_t, std::span<std::byte>) {}));
}

bool runs_on_hopper() { return device().capabilities().compute_capability == 90; }

Value with_norm(Case& c, const Value& x) {
    return rms_norm(x) * c.weight(f32, {x.size(-1).value()}, uniform(0.5, 1.5));
}

/// Each expert gets about half as many choices as the one before, so that tiles of every size occur.
Value halving_ids(Case& c, const Shape& shape, std::int64_t experts) {
    return c.input(i32, shape, [=](const Spot& spot) {
        return static_cast<double>(std::min<std::int64_t>(std::countr_zero(spot.random()), experts - 2));
    });
}

TEST_CASE("Hopper plans a prompt's router and experts without the generic products", "[prompts]") {
    const std::int64_t tokens = GENERATE(32, 128, 512);
    Graph g;
    const Value x = g.input("x", f32, {tokens, 2048});
    const Value ids = top_k(mul_mat(x, unread_matrices(g, f32, {128, 2048})), 8).indices;
    const Value y = mul_mat_id(x, unread_matrices(g, q4_k, {128, 768, 2048}), ids);
    const detail::Blueprint blueprint = detail::Planner({hopper(), {}}).plan(g, {y});
    const auto& tasks = blueprint.lists.at(0).tasks;
    CHECK(tasks.front().variant->full_name() == "nvidia/narrow");
    CHECK(tasks.back().variant->full_name() == "nvidia/streamed");
}

TEST_CASE("Hopper streams only the weights of a large matmul", "[prompts]") {
    const auto variant_for = [](std::int64_t width) {
        Graph g;
        const Value y = mul_mat(g.input("x", f32, {512, width}), unread_matrices(g, q4_0, {width, width}));
        return detail::Planner({hopper(), {}}).plan(g, {y}).lists.at(0).tasks.at(0).variant->full_name();
    };
    CHECK(variant_for(1024) == "nvidia/wgmma");
    CHECK(variant_for(4096) == "nvidia/streamed");
}

TEST_CASE("a product that might outlast a watchdog is not streamed, but cut", "[prompts][watchdog]") {
    Capabilities gpu = hopper();
    gpu.watchdog_seconds = 2;
    gpu.max_allocation_bytes = std::int64_t{1} << 36;
    const bool has_experts = GENERATE(false, true);
    const auto list_for = [&](std::int64_t tokens) {
        Graph g;
        const Value x = g.input("x", f32, {tokens, 16384});
        const Value y =
            has_experts ? mul_mat_id(x, unread_matrices(g, q4_0, {8, 32768, 16384}), g.input("ids", i32, {tokens, 1}))
                        : mul_mat(x, unread_matrices(g, q4_0, {32768, 16384}));
        return detail::Planner({gpu, {}}).plan(g, {y}).lists.at(0);
    };
    CHECK(list_for(512).tasks.at(0).variant->full_name() == "nvidia/streamed");
    const detail::StepList list = list_for(1 << 17);
    CHECK(list.steps.back().launch.function == "gemm");
    CHECK(cut_of(list.pace, list.steps.back()).launches() > 1);
}

void check_streamed_experts(Type type, std::int64_t columns, bool is_gate) {
    if (!runs_on_hopper()) SKIP("needs Hopper");
    Case c;
    const Size tokens = c.symbol("tokens", {257, 300});
    const Value ids = halving_ids(c, {tokens, 2}, 10);
    const Value x = is_gate ? with_norm(c, c.input(f32, {tokens, columns})) : c.input(f32, {tokens, 2, columns});
    const Value first = mul_mat_id(x, c.weight(type, {10, 136, columns}), ids);
    const Value second = is_gate ? mul_mat_id(x, c.weight(type, {10, 136, columns}), ids) : c.input(f32, first.shape());
    const Coverage ran = c.check({is_gate ? swiglu(first, second) : first + second}, planners_choice);
    CHECK(ran.variants.contains("mul_mat_id nvidia/streamed"));
}

TEST_CASE("experts stream through tiles of every width", "[prompts]") {
    SECTION("q4_k") { check_streamed_experts(q4_k, 512, true); }
    SECTION("q6_k") { check_streamed_experts(q6_k, 256, false); }
    SECTION("mxfp4") { check_streamed_experts(mxfp4, 352, true); }
    SECTION("q8_0") { check_streamed_experts(q8_0, 96, false); }
    SECTION("bf16") { check_streamed_experts(bf16, 200, true); }
    SECTION("iq2_xxs") { check_streamed_experts(iq2_xxs, 256, false); }
}

TEST_CASE("streamed experts take biases, ragged sizes, no tokens, and a token that is not finite", "[prompts]") {
    if (!runs_on_hopper()) SKIP("needs Hopper");
    Case c;
    const Size tokens = c.symbol("tokens", {150, 0, 131});
    const Value ids = halving_ids(c, {tokens, 2}, 10);
    const Value x = c.input(f32, {tokens, 160}, except(uniform(-2, 2), 5 * 160 + 7, std::nan("")));
    const auto biased = [&] {
        return add_id(mul_mat_id(x, c.weight(mxfp4, {10, 24, 160}), ids), c.weight(f32, {10, 24}), ids);
    };
    const Value gate = biased(), up = biased();
    CHECK(c.check({clamped_swiglu(gate, up)}, planners_choice).variants.contains("mul_mat_id nvidia/streamed"));
}

TEST_CASE("a group of the streamed product takes many jobs, and a bad id makes the run throw", "[prompts]") {
    if (!runs_on_hopper()) SKIP("needs Hopper");
    constexpr std::int64_t experts = 700, tokens = 1500;
    Case c;
    const Value x = c.input(f32, {tokens, 64}), ids = c.input(i32, {tokens, 3}, below(experts));
    const Value y = mul_mat_id(x, c.weight(q4_0, {experts, 16, 64}), ids);
    CHECK(c.check({y}, planners_choice).variants.contains("mul_mat_id nvidia/streamed"));

    Plan plan = compile(c.graph, {y}, device());
    plan.set(x, std::vector<float>(tokens * 64, 1));
    std::vector<std::int32_t> chosen(tokens * 3, 5);
    const std::vector<float> before = result_for(plan, ids, chosen, y);
    chosen[77] = experts;
    plan.set(ids, chosen);
    CHECK_ERROR(ArgumentError, "the id 700 is not one of the experts", plan.run());
    chosen[77] = 5;
    CHECK(result_for(plan, ids, chosen, y) == before);
}

TEST_CASE("a large product streams its weights, whatever the shape of its jobs", "[prompts]") {
    if (!runs_on_hopper()) SKIP("needs Hopper");
    // The references would take too long, so the generic kernel in f32 stands for them.
    Case c;
    const Size tokens = c.symbol("tokens", {257, 500});
    const Value x = c.input(f32, {tokens, 8992}), normed = with_norm(c, x);
    const std::vector ys{mul_mat(normed, c.weight(q4_0, {1200, 8992})), mul_mat(normed, c.weight(q4_0, {300, 8992}))};
    const auto results = [&](const detail::PlannerSettings& settings) {
        Plan plan = compile_with(c.graph, ys, settings);
        std::vector<float> all;
        for (const std::size_t count : {257, 500}) {
            std::vector<float> values(count * 8992);
            for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 1021) - 510;
            plan.set(x, values);
            plan.run();
            for (const Value& y : ys) std::ranges::copy(plan.read<float>(y), std::back_inserter(all));
        }
        return all;
    };
    const Capabilities& own = device().capabilities();
    const std::vector<float> expected = results({own, {.preferred = "generic/gemm"}});
    const auto knobs = detail::Planner({own, {}}).plan(c.graph, ys).knobs;
    REQUIRE(knobs.size() == 1);
    const auto& [key, knob] = *knobs.begin();
    REQUIRE(key.starts_with("nvidia/streamed"));
    const auto is_split = [](std::int64_t code) { return code % 10 > 1; };
    const auto split = std::ranges::find_if(knob.candidates, is_split);
    REQUIRE(split != knob.candidates.end());
    for (const std::int64_t code : {knob.value, *split})
        CHECK(difference(results({own, {}, {{{key, code}}}}), expected, 2e-3) == "");
}

TEST_CASE("weights of few rows take one launch for many tokens", "[prompts]") {
    if (!runs_on_hopper()) SKIP("needs Hopper");
    const auto [type, rows, columns] =
        GENERATE(std::tuple{f32, 128, 2048}, std::tuple{f32, 37, 301}, std::tuple{q4_k, 32, 1024});
    Case c;
    const Size tokens = c.symbol("tokens", {257, 300});
    const Value x = c.input(f32, {tokens, columns}, uniform(-1, 3));
    const Value scores = mul_mat(rows == 37 ? layer_norm(x) : with_norm(c, x), c.weight(type, {rows, columns}));
    CHECK(c.check({scores + c.weight(f32, {rows})}, planners_choice).variants ==
          std::set<std::string>{"mul_mat nvidia/narrow"});
}

TEST_CASE("rope takes in the norm of each head", "[prompts]") {
    const std::int64_t width = GENERATE(128, 80);
    Case c;
    const Size tokens = c.symbol("tokens", {2, width == 128 ? 700 : 30});
    const Value positions = c.input(i32, {tokens}, below(1000));
    const auto turned = [&](std::int64_t heads, const RopeOptions& options) {
        return rope(with_norm(c, c.input(f32, {tokens, heads, width})), positions, options);
    };
    // Some rows are named twice.
    set_rows(c.state(f16, {900, 2, width}), c.input(i32, {tokens}, below(900)), turned(2, {.width = 48}));
    const Value q = turned(7, {.style = RopeStyle::neox});
    const std::string plan = explain(c.graph, {q}, hopper());
    CHECK_THAT(plan, Catch::Contains("rms_norm+mul+rope+set_rows") && !Catch::Contains("generic/rope"));
    if (device().capabilities().compute_capability >= 70) c.check({q}, planners_choice);
}

/// Two heads of values share one of keys.
Recurrence two_heads(Case& c, const Size& tokens, std::int64_t key_width, const Value& v, const Fill& keys,
                     const Fill& gates) {
    const Shape each{v.size(0), tokens, 2};
    const Value q = c.input(f32, {v.size(0), tokens, 1, key_width}), k = c.input(f32, q.shape(), keys);
    return gated_delta_net(q, k, v, c.input(f32, each, gates), c.input(f32, each, uniform(0.9, 1)),
                           c.input(f32, {v.size(0), 2, key_width, v.size(3)}), {.norm_eps = 1e-6F});
}

TEST_CASE("the delta rule runs on tensor cores with the error of f32", "[prompts]") {
    if (device().capabilities().compute_capability < 80) SKIP("needs NVIDIA's tensor cores");
    const auto [key_width, value_width] = GENERATE(std::pair{128, 128}, std::pair{32, 48}, std::pair{256, 32});
    // Keys that are nearly alike, with beta near one and no decay, make the worst system for a chunk to solve.
    const bool is_hard = GENERATE(false, true);
    Case c;
    const Size tokens = c.symbol("tokens", {2, 16, 41, key_width == 32 ? 1000 : 100});
    const Fill gates = except(uniform(-0.3, 0), 3, -std::numeric_limits<double>::infinity());
    const auto [y, state] = two_heads(c, tokens, key_width, c.input(f32, {2, tokens, 2, value_width}),
                                      uniform(is_hard ? 0.9 : -1, 1), is_hard ? repeating({0}) : gates);
    CHECK(c.check({y, state}, planners_choice).variants == std::set<std::string>{"gated_delta_net nvidia/mma_chunks"});
}

TEST_CASE("NVIDIA's delta rule runs in passes for a watchdog, with the same bits", "[prompts][watchdog]") {
    Case c;
    const Value x = c.state(f32, {2, 100, 2, 64}, uniform(-0.1, 0.1)),
                gate = c.state(f32, {2, 100, 2}, uniform(-0.1, 0));
    const auto [y, state] =
        gated_delta_net(x, x, x, gate, c.state(f32, {2, 100, 2}, uniform(0, 1)), c.state(f16, {2, 2, 64, 64}));
    const bool can_run = device().capabilities().compute_capability >= 80;
    const Capabilities usual = can_run ? device().capabilities() : hopper();
    const auto watched = [&](double seconds) {
        Capabilities gpu = usual;
        gpu.watchdog_seconds = seconds;
        return detail::PlannerSettings{gpu};
    };
    // Of the seven chunks, a pass takes one or three.
    const auto [seconds, passes] = GENERATE(std::pair{1e-9, 7}, std::pair{8e-5, 3});
    const detail::Blueprint blueprint = detail::Planner(watched(seconds)).plan(c.graph, {y, state});
    const detail::StepList& list = blueprint.lists.at(0);
    REQUIRE(list.steps.back().launch.file == "nvidia/delta/scan.cl");
    CHECK(cut_of(list.pace, list.steps.back()).passes == passes);
    if (!can_run) return;

    Plan whole = compile_with(c.graph, {y, state}, watched(0)),
         cut = compile_with(c.graph, {y, state}, watched(seconds));
    whole.run(), cut.run();
    for (const Value& result : {y, state}) CHECK((cut.read<std::byte>(result) == whole.read<std::byte>(result)));
}

TEST_CASE("a value that is not finite reaches no earlier token of the delta rule", "[prompts]") {
    if (!is_gpu()) SKIP("is for a GPU's chunks");
    const std::int64_t token = GENERATE(2, 5, 27);
    Case c;
    const Value v = c.input(f32, {1, 40, 2, 32}, except(uniform(-2, 2), token * 65, std::nan("")));
    const auto [y, state] = two_heads(c, 40, 64, v, uniform(-1, 1), uniform(-0.3, 0));
    c.check({y, state}, planners_choice);
}

}  // namespace
}  // namespace quern::test
