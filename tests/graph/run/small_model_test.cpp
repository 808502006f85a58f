// A whole model on every fast path, and in a persistent kernel.
#include <numeric>

#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// A few Llama layers, from token ids to logits. Seven tokens are in the cache already.
struct SmallModel {
    static constexpr std::int64_t width = 256, head_width = 64, vocabulary = 300, past = 7;

    SmallModel(Type type, const std::vector<std::int64_t>& token_counts, int layers = 2)
        : type(type),
          tokens(c.symbol("tokens", token_counts)),
          ids(c.input(i32, {tokens}, below(vocabulary))),
          positions(c.input(i32, {tokens}, counting(past))),
          logits(forward(layers)) {}

    Value forward(int layers) {
        Value x = get_rows(c.weight(type, {vocabulary, width}, uniform(-2, 2)), ids);
        for (int i = 0; i < layers; ++i) x = layer(x);
        return project(normed(x), vocabulary);
    }

    Value project(const Value& x, std::int64_t rows) { return mul_mat(x, c.weight(type, {rows, x.size(-1).value()})); }
    Value normed(const Value& x) { return rms_norm(x) * c.weight(f32, {width}, uniform(0.5, 1.5)); }
    Value cached(const Value& rows) {
        const Value cache = c.state(f16, {past + tokens.max(), 2, head_width});
        return slice(set_rows(cache, positions, rows), 0, 0, tokens + past);
    }

    Value layer(Value x) {
        Value from = normed(x);
        const auto heads = [&](std::int64_t count) {
            return reshape(project(from, count * head_width), {tokens, count, head_width});
        };
        const Value q = rope(heads(4), positions), k = cached(rope(heads(2), positions)), v = cached(heads(2));
        x = x + project(reshape(attention(q, k, v, {.causal = true}), {tokens, width}), width);
        from = normed(x);
        const Value gate = project(from, 2 * width), up = project(from, 2 * width);
        return x + project(swiglu(gate, up), width);
    }

    std::vector<float> run(Plan& plan, std::int64_t count) const {
        std::vector<std::int32_t> numbers(count);
        std::iota(numbers.begin(), numbers.end(), past);
        plan.set(ids, numbers);
        return result_for(plan, positions, numbers, logits);
    }

    Case c;
    Type type;
    Size tokens;
    Value ids, positions, logits;
};

void check_small_model(Type type) {
    if (!is_gpu() && type != q4_0) SKIP("a whole model of every type takes a GPU");
    SmallModel model(type, is_gpu() ? std::vector<std::int64_t>{1, 5, 20, 100, 200} : std::vector<std::int64_t>{1, 20});
    // The roundings of nine products in a row add up.
    model.c.rounded_tolerance = 3e-2;
    model.c.check({model.logits}, {.exact = false});
}

TEST_CASE("a small q4_0 model's logits match the reference on every path", "[small-model]") { check_small_model(q4_0); }
TEST_CASE("a small q4_k model's logits match the reference on every path", "[small-model]") { check_small_model(q4_k); }
TEST_CASE("a small f16 model's logits match the reference on every path", "[small-model]") { check_small_model(f16); }

Capabilities hopper_with(std::int64_t compute_units) {
    Capabilities device = hopper();
    device.compute_units = compute_units;
    return device;
}

TEST_CASE("decoding is one persistent kernel, whose links have at most a group for each unit", "[chain]") {
    const SmallModel model(q4_0, {1, 100});
    const std::int64_t units = GENERATE(4, 132);
    const detail::Blueprint blueprint = detail::Planner({hopper_with(units)}).plan(model.c.graph, {model.logits});
    INFO(blueprint.explain());
    const detail::StepList& decode = blueprint.lists.front();
    REQUIRE(decode.chains.size() == 1);
    const detail::Chain& chain = decode.chains[0];
    CHECK(chain.shape.links == 12);
    for (const detail::Step& step : std::span(decode.steps).subspan(chain.first_step, chain.shape.links))
        CHECK(step.launch.groups.max() <= units);
}

TEST_CASE("a persistent kernel ends before a second link that uses the same state", "[chain]") {
    Case c;
    const Value index = c.input(i32, {1}), row = c.input(f32, {1, 64});
    Value first = c.state(f16, {4, 64}), second = c.state(f16, {4, 64}), third = c.state(f16, {4, 64});
    for (int round = 0; round < 2; ++round)
        for (Value* table : {&first, &second, &third}) *table = set_rows(*table, index, row);
    const auto chains = detail::Planner({hopper_with(132)}).plan(c.graph, {}).lists.at(0).chains;
    REQUIRE(chains.size() == 2);
    CHECK(chains[1].first_step == 3);
}

TEST_CASE("the links of a persistent kernel run side by side unless one needs the other", "[chain]") {
    Case c;
    const Value index = c.input(i32, {1}), row = c.input(f32, {1, 64});
    set_rows(c.state(f16, {4, 64}), index, row);
    set_rows(c.state(f16, {4, 64}), index, row);
    const Value looked_up = get_rows(c.input(f32, {4, 64}), index);
    // A bad index in the lookup must stop this write.
    set_rows(c.state(f16, {4, 64}), index, row);
    const auto chains = detail::Planner({hopper_with(132)}).plan(c.graph, {looked_up}).lists.at(0).chains;
    REQUIRE(chains.size() == 1);
    std::vector<std::int64_t> rounds, first_groups;
    for (const auto& place : chains[0].places)
        rounds.push_back(place.round), first_groups.push_back(place.first_group.value());
    CHECK(rounds == std::vector<std::int64_t>{0, 0, 0, 1});
    CHECK(first_groups == std::vector<std::int64_t>{0, 1, 2, 0});
}

TEST_CASE("products of one token with weights of two types share a round", "[chain]") {
    Case c;
    const Value x = mul_mat(c.input(f32, {1, 256}), c.weight(q4_0, {256, 256}));
    const std::vector outputs{mul_mat(x, c.weight(q4_0, {5120, 256})), mul_mat(x, c.weight(q8_0, {1024, 256}))};
    const detail::StepList list = detail::Planner({hopper_with(132)}).plan(c.graph, outputs).lists.at(0);
    REQUIRE(list.chains.size() == 1);
    CHECK(list.chains[0].places.back().round == 1);
    CHECK((list.steps[1].launch.groups + list.steps[2].launch.groups).value() >= 120);
}

TEST_CASE("a persistent kernel gives the same bits as its steps", "[chain]") {
    const bool is_cpu = device().capabilities().family == Family::cpu;
    if (!is_cpu && device().capabilities().compute_capability < 70)
        SKIP("persistent kernels take a CPU or an NVIDIA GPU");
    const SmallModel model(q4_0, {1, is_cpu ? 1 : 8}, is_cpu ? 5 : 2);
    Plan chained = compile(model.c.graph, {model.logits}, device());
    Plan apart = compile_with(model.c.graph, {model.logits}, {device().capabilities(), {.chain = false}});
    REQUIRE(chained.explain() != apart.explain());
    for (const std::int64_t count : {1, 3, 8}) {
        if (count > model.tokens.max()) break;
        const std::vector<float> expected = model.run(apart, count);
        for (int run = 0; run < 200; ++run) REQUIRE(model.run(chained, count) == expected);
    }
}

TEST_CASE("a run whose persistent kernel stalls is completed without it", "[chain]") {
    Capabilities larger = device().capabilities();
    if (larger.compute_capability < 70) SKIP("persistent kernels take an NVIDIA GPU");
    // The links are planned for groups that never come.
    larger.compute_units *= 2;
    Case c;
    const std::int64_t width = 16 * larger.compute_units;
    const Value x = c.input(f32, {1, width}), w = c.weight(f16, {width, width});
    const Value y = mul_mat(mul_mat(mul_mat(mul_mat(x, w), w), w), w);
    Plan stalling = compile_with(c.graph, {y}, {larger}), sound = compile(c.graph, {y}, device());
    for (Plan* plan : {&stalling, &sound}) plan->set(x, std::vector<float>(width, 1));

    const Warnings warnings;
    stalling.run();
    CHECK_THAT(warnings.text(), ContainsSubstring("stalled"));
    sound.run();
    CHECK(difference(stalling.read<float>(y), sound.read<float>(y), 1e-4) == "");
}

}  // namespace
}  // namespace quern::test
