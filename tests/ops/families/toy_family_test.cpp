// A family is its policy and its variants, and needs no change anywhere else.
#include "ops/src/core/policy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"

namespace quern::test {
namespace {

constexpr auto toy = static_cast<Family>(200);

/// Its `neg` adds a thousand, so that a result tells whose kernel ran.
std::vector<Launch> toy_neg(const Call& call, Workspace& /*workspace*/) {
    Launch launch{.file = "toy.cl",
                  .function = "toy_neg",
                  .groups = call.outputs[0].count(),
                  .source = R"(kernel void toy_neg(global const float* x, global float* y) {
                                   y[get_global_id(0)] = 1000 - x[get_global_id(0)];
                               })"};
    return {launch.pass("x", call.inputs[0].address).pass("y", call.outputs[0].address)};
}

OpRegistry with_toy_family() {
    OpRegistry registry = OpRegistry::standard();
    const auto range_ends = [](const Capabilities&) { return std::vector<std::int64_t>{3, 5}; };
    const auto declines = [](const Call& call) { return call.inputs[0].shape[0].max() > 3 ? "is for 3 rows" : ""; };
    detail::add_policy(registry, {.family = toy, .name = "toy", .range_ends = range_ends});
    detail::add_variants(registry, {"neg"}, {{toy, "neg", toy_neg, declines}});
    return registry;
}

TEST_CASE("a new family's row ranges and variants shape its plans", "[families]") {
    const OpRegistry registry = with_toy_family();
    Graph g(registry);
    const Size rows = g.symbol("rows", {.max = 9});
    const Value x = g.input("x", f32, {rows, 1}), w = g.input("w", f32, {1, 1});
    const Value y = neg(x), product = mul_mat(x, w);

    Plan plan = compile(g, {y, product}, Device::find(device().name(), {.family = toy}));
    const std::string text = plan.explain();
    INFO(text);
    for (const char* part : {"(toy family)", "rows from 1 to 3", "rows from 4 to 5", "rows from 6 to 9", "toy/neg  neg",
                             "generic/map  neg", "toy/neg is for 3 rows"})
        CHECK(text.find(part) != std::string::npos);

    plan.set(w, std::vector<float>{1});
    for (const auto& [count, expected] : {std::pair{3, 998.F}, {4, -2.F}}) {
        CHECK(result_for(plan, x, std::vector<float>(count, 2), y) == std::vector<float>(count, expected));
    }

    CHECK(explain(g, {y, product}, device().capabilities()).find("toy") == std::string::npos);
    CHECK(OpRegistry::standard()["neg"].variants.size() + 1 == registry["neg"].variants.size());
}

}  // namespace
}  // namespace quern::test
