// The CPU's product for one token, whose groups take over each other's rows.
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// With more groups than the driver has threads, the late ones find their rows done.
void check_for_any_cores(Case& c, const Value& y, const std::string& op) {
    Capabilities cpu = device().capabilities();
    if (cpu.family != Family::cpu) SKIP("needs the CPU family");
    for (const int cores : {1, 3, 7, 200}) {
        CAPTURE(cores);
        cpu.compute_units = cores;
        CHECK(c.check({y}, {.exact = false, .described = &cpu, .rivals = false}).variants ==
              std::set<std::string>{op + " cpu/matvec"});
    }
}

TEST_CASE("any number of cores share a gated pair, run after run", "[product]") {
    Case c;
    const Value x = c.input(f32, {c.symbol("tokens", {1, 1, 1}), 64});
    // A single core's first ticket is then for more pairs than it holds the sums of.
    constexpr std::int64_t rows = 1999;
    const Value gates = mul_mat(x, c.weight(q4_0, {rows, 64})), ups = mul_mat(x, c.weight(q4_0, {rows, 64}));
    check_for_any_cores(c, swiglu(gates, ups), "mul_mat");
}

TEST_CASE("any number of cores share the choices of experts", "[experts]") {
    Case c;
    const Size tokens = c.symbol("tokens", {2, 1, 2});
    const bool has_row_for_each = GENERATE(false, true);
    const Value x = c.input(f32, has_row_for_each ? Shape{tokens, 3, 96} : Shape{tokens, 96});
    const Value y = mul_mat_id(x, c.weight(f16, {6, 176, 96}), c.input(i32, {tokens, 3}, below(6)));
    check_for_any_cores(c, y, "mul_mat_id");
}

TEST_CASE("whichever core takes a row, it gets the same bits, also after a bad id", "[experts]") {
    Capabilities cpu = device().capabilities();
    if (cpu.family != Family::cpu) SKIP("needs the CPU family");
    Case c;
    const Value x = c.graph.input("x", f32, {1, 96}), ids = c.graph.input("ids", i32, {1, 3});
    const Value y = mul_mat_id(x, c.weight(f16, {6, 1760, 96}), ids);
    std::vector<float> values(96);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    const auto plan_for = [&](int cores) {
        cpu.compute_units = cores;
        Plan plan = compile_with(c.graph, {y}, {cpu});
        CHECK_THAT(plan.explain(), ContainsSubstring("cpu/matvec"));
        plan.set(x, values);
        return plan;
    };
    using Ids = std::vector<std::int32_t>;
    Plan alone = plan_for(1);
    for (const int cores : {2, 7}) {
        CAPTURE(cores);
        Plan plan = plan_for(cores);
        for (std::int32_t expert = 0; expert < 6; ++expert) {
            const Ids good{expert, 5 - expert, 2};
            CHECK(result_for(plan, ids, good, y) == result_for(alone, ids, good, y));
            if (expert % 3 == 1) CHECK_THROWS_AS(result_for(plan, ids, Ids{0, 6, 1}, y), ArgumentError);
        }
    }
}

}  // namespace
}  // namespace quern::test
