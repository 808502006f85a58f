// NVIDIA's mat-vecs as links, where on Hopper they watch for their x.
#include <algorithm>
#include <bit>
#include <cmath>

#include "info/timing/synthetic_weights.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// Products of every fused form in a row, whose rows and columns end within a tile wherever the type lets them.
struct RaggedProducts {
    explicit RaggedProducts(Type type)
        : type(type), width(block_size(type) > 32 ? 1280 : 1440), x(graph.input("x", f32, {1, width})) {
        Value sum = x;
        for (int layer = 0; layer < 3; ++layer) {
            const Value normed = rms_norm(sum);
            sum = sum + project(swiglu(project(normed, 768), project(normed, 768)), width);
        }
        outputs = {project(sum, 1003), project(sum, 72), project(sum, 9)};
    }

    Value project(const Value& from, std::int64_t rows) {
        return mul_mat(from, graph.weight(bench::random_matrix("w", type, rows, from.size(-1).value(), ++seed)));
    }

    std::vector<float> run(Plan& plan, int turn) const {
        std::vector<float> values(width), results;
        for (std::int64_t i = 0; i < width; ++i) values[i] = std::sin(static_cast<float>(i * i % 1009 + turn));
        plan.set(x, values);
        plan.run();
        for (const Value& output : outputs) std::ranges::copy(plan.read<float>(output), std::back_inserter(results));
        return results;
    }

    Graph graph;
    Type type;
    std::int64_t width;
    Value x;
    std::vector<Value> outputs;
    std::uint64_t seed = 0;
};

void check_as_links(Type type, Precision precision = Precision::fast) {
    CAPTURE(name_of(type));
    Capabilities few_units = device().capabilities();
    if (few_units.family != Family::nvidia) SKIP("takes an NVIDIA GPU");
    // Each warp then goes from one pair to the next.
    few_units.compute_units = 3;
    const RaggedProducts p(type);
    Plan chained = compile_with(p.graph, p.outputs, {few_units, {.precision = precision}});
    Plan apart = compile_with(p.graph, p.outputs, {few_units, {.precision = precision, .chain = false}});
    Plan reference = compile_with(p.graph, p.outputs, host_only(p.graph, false));
    REQUIRE_THAT(chained.explain(), ContainsSubstring("persistent kernel"));
    CHECK(difference(p.run(chained, 0), p.run(reference, 0), precision == Precision::exact ? 1e-5 : 2e-3) == "");
    for (int turn = 0; turn < 50; ++turn) REQUIRE(p.run(chained, turn) == p.run(apart, turn));
}

TEST_CASE("mat-vecs give the same bits as links, with integers", "[chain][matvec]") {
    for (const Type type : {q4_0, q6_k, iq2_xs}) check_as_links(type);
}

TEST_CASE("mat-vecs give the same bits as links, with floats", "[chain][matvec]") {
    check_as_links(f16);
    check_as_links(f16, Precision::exact);
    check_as_links(f32);
}

TEST_CASE("a link that watches for its x ends, whichever NaN that holds", "[chain][matvec]") {
    if (device().capabilities().family != Family::nvidia) SKIP("takes an NVIDIA GPU");
    constexpr std::int64_t width = 256;
    Graph g;
    const Value x = g.input("x", f32, {1, width}), w = g.weight(bench::random_matrix("w", q4_0, width, width, 1));
    Value y = x;
    // The negative of the device's own NaN has the bits of a blank.
    for (int layer = 0; layer < 8; ++layer) y = -mul_mat(y, w);
    Plan plan = compile(g, {y}, device());
    const Warnings warnings;
    const std::vector<float> ones(width, 1), before = result_for(plan, x, ones, y);
    const std::vector<float> spoilt = result_for(plan, x, std::vector(width, std::bit_cast<float>(~0U)), y);
    CHECK(std::ranges::all_of(spoilt, [](float value) { return std::isnan(value); }));
    CHECK(result_for(plan, x, ones, y) == before);
    CHECK(warnings.text() == "");
}

TEST_CASE("mat-vecs give the same bits as links, in every format", "[.][slow][matvec]") {
    for (const Type type : all_types())
        if (!is_integer(type)) DYNAMIC_SECTION(name_of(type)) check_as_links(type);
}

}  // namespace
}  // namespace quern::test
