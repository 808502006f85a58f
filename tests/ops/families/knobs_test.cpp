// Tuning may pick any candidate of a knob, and other sizes make others the default.
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

void check_candidates(const Case& c, const Value& y) {
    if (!is_gpu()) SKIP("a program for every candidate takes a GPU");
    const auto result_with = [&](const detail::PlannerSettings& settings) {
        Plan plan = compile_with(c.graph, {y}, settings);
        plan.run();
        return plan.read<float>(y);
    };
    const Capabilities& own = device().capabilities();
    const auto expected = result_with({own, {Precision::exact}});
    CHECK(difference(result_with({own}), expected, 1e-2) == "");
    for (const auto& [key, knob] : detail::Planner({own}).plan(c.graph, {y}).knobs)
        for (const std::int64_t candidate : knob.candidates) {
            INFO(key << " = " << candidate);
            CHECK(difference(result_with({.device = own, .lessons = {.tuning = {{key, candidate}}}}), expected, 1e-2) ==
                  "");
        }
}

/// A gate large enough to fill a GPU, so that its largest tiles are candidates and their pipelines run full.
void check_candidates(Type type, std::int64_t tokens) {
    if (!is_gpu()) SKIP("a program for every candidate takes a GPU");
    constexpr std::int64_t rows = 8192, columns = 2048;
    Case c;
    const Value x = c.weight(f32, {tokens, columns}, uniform(-2, 2));
    const Value gate = mul_mat(x, c.weight(type, {rows, columns})), up = mul_mat(x, c.weight(type, {rows, columns}));
    check_candidates(c, swiglu(gate, up));
}

TEST_CASE("every candidate of an f16 convolution is right", "[knobs][convolution]") {
    const int taps = GENERATE(1, 3);
    Case c;
    const Value x = c.weight(f16, {2, 392, 12, 14}), w = c.weight(f16, {136, 392, taps, taps});
    check_candidates(c, cast(conv_2d(x, w, {.padding = taps / 2, .bias = c.weight(f32, {136})}), f32));
}

TEST_CASE("every candidate of a q4_0 product for 7 tokens is right", "[knobs]") { check_candidates(q4_0, 7); }
TEST_CASE("every candidate of a q4_0 product for 500 tokens is right", "[knobs]") { check_candidates(q4_0, 500); }
TEST_CASE("every candidate of an f16 product for 500 tokens is right", "[knobs]") { check_candidates(f16, 500); }

}  // namespace
}  // namespace quern::test
