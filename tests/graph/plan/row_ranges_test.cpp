// Kernels are chosen by rows, whichever symbols make them up.
#include "graph/src/entry/compile.hpp"
#include "graph/src/run/device_plan.hpp"
#include "graph/src/trials/trial.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/own_ops.hpp"

namespace quern::test {
namespace {

using detail::Binding;
using detail::Blueprint;
using detail::StepList;

Value unread_matrix(Graph& g, Type type, std::int64_t rows, std::int64_t columns) {
    return g.weight(Weight::from_rows("w", type, {rows, columns}, [](auto&&...) { throw Error("a weight was read"); }));
}

Value feed_forward_layers(Graph& g, Value x, Type type = f16) {
    for (int layer = 0; layer < 2; ++layer)
        x = x +
            mul_mat(gelu(mul_mat(layer_norm(x), unread_matrix(g, type, 1024, 256))), unread_matrix(g, type, 256, 1024));
    return x;
}

Value with_self_attention(Graph& g, const Value& x) {
    Shape heads = x.shape();
    heads.back() = 4;
    heads.emplace_back(64);
    const auto part = [&] { return reshape(mul_mat(x, unread_matrix(g, f16, 256, 256)), heads); };
    const Value q = part(), k = part(), v = part();
    return x + reshape(attention(q, k, v), x.shape());
}

Binding at(const Size& symbol, std::int64_t value) { return {detail::symbols_in(symbol).at(0).id, value}; }

const StepList& list_at(const Blueprint& blueprint, const std::vector<Binding>& bindings) {
    return blueprint.lists[blueprint.list_for(bindings)];
}

/// Those that the variants of the list's products see.
std::vector<Size> product_rows(const StepList& list) {
    std::vector<Size> rows;
    for (const detail::Task& task : list.tasks)
        if (task.node.op->name == "mul_mat") rows.push_back(detail::rows_of(task.outputs[0].shape));
    return rows;
}

TEST_CASE("one sequence gets the kernels of as many plain rows", "[planner][rows]") {
    const Capabilities device = GENERATE(hopper(), eight_cores(), arc_a750());
    const Type type = GENERATE(f16, q4_0);
    Graph g;
    const Size batch = g.symbol("batch", {.max = 32}), tokens = g.symbol("tokens", {.max = 512});
    const Value batched = feed_forward_layers(g, g.input("batched", f32, {batch, tokens, 256}), type);
    const Value plain = feed_forward_layers(g, g.input("plain", f32, {tokens, 256}), type);
    const Blueprint ordinary = detail::Planner({device}).plan(g, {batched}),
                    favoured = detail::Planner({device}).plan(g, {plain});
    for (const auto& [sequences, length] : {std::pair{1, 1}, {1, 16}, {4, 4}, {8, 1}}) {
        INFO(device.name << ", " << sequences << " x " << length);
        const StepList &found = list_at(ordinary, {at(batch, sequences), at(tokens, length)}),
                       &wanted = list_at(favoured, {at(tokens, std::int64_t{sequences} * length)});
        CHECK(detail::programs_of(found) == detail::programs_of(wanted));
        REQUIRE(found.chains.size() == wanted.chains.size());
        if (device.family == Family::nvidia) CHECK(found.chains.at(0).shape.links == found.steps.size());
    }
}

TEST_CASE("each run is in one range, whose bounds hold and are tight", "[planner][rows]") {
    Graph g;
    const std::int64_t least = GENERATE(0, 1, 3);
    const Size batch = g.symbol("batch", {least, 24}), tokens = g.symbol("tokens", {least, 300});
    const Value y = feed_forward_layers(g, with_self_attention(g, g.input("x", f32, {batch, tokens, 256})));
    const Blueprint blueprint = detail::Planner({hopper()}).plan(g, {y});
    CHECK(blueprint.lists.size() <= 48);
    int misfits = 0, loose = 0;
    for (std::int64_t sequences = least; sequences <= 24; ++sequences)
        for (std::int64_t length = least; length <= 300; length += 1 + length / 40) {
            const std::vector bindings{at(batch, sequences), at(tokens, length)};
            const auto holds = [&](const StepList& list) { return list.range.contains(bindings); };
            REQUIRE(std::ranges::count_if(blueprint.lists, holds) == 1);
            const Size rows = product_rows(list_at(blueprint, bindings)).at(0);
            const std::int64_t count = sequences * length;
            misfits += detail::evaluate(rows, bindings) != count || count < rows.min() || count > rows.max();
            loose += count <= 1 ? rows.max() != count : rows.max() > std::max<std::int64_t>(32, 2 * count);
        }
    CHECK(misfits == 0);
    CHECK(loose == 0);
}

TEST_CASE("an encoder, a decoder and a head each see their own rows", "[planner][rows]") {
    Graph g;
    const Size batch = g.symbol("batch", {.max = 16}), source = g.symbol("source", {.max = 256}),
               target = g.symbol("target", {.max = 64});
    const Value encoded = feed_forward_layers(g, g.input("source", f32, {batch, source, 256}));
    const Value decoded = feed_forward_layers(g, g.input("target", f32, {batch, target, 256}));
    const Value head = mul_mat(mean(decoded, {.axis = 1}), unread_matrix(g, f16, 8, 256));
    const Blueprint blueprint = detail::Planner({hopper()}).plan(g, {encoded, head});
    CHECK(blueprint.lists.size() <= 48);

    const auto rows = product_rows(list_at(blueprint, {at(batch, 1), at(source, 100), at(target, 1)}));
    CHECK(rows.front().max() == 128);
    CHECK(rows[4] == 1);
    CHECK(rows.back() == 1);
}

TEST_CASE("images are told apart by the rows of their stages", "[planner][rows]") {
    Graph g;
    const Size batch = g.symbol("batch", {.max = 32});
    const Value early = feed_forward_layers(g, g.input("early", f32, {batch, 28, 28, 256}));
    const Value late = feed_forward_layers(g, g.input("late", f32, {batch, 7, 7, 256}));
    const Blueprint blueprint = detail::Planner({hopper()}).plan(g, {early, late});
    for (const std::int64_t images : {1, 2, 4, 8, 16, 32})
        CHECK(product_rows(list_at(blueprint, {at(batch, images)})).back().max() == 49 * images);
}

TEST_CASE("no steps are planned for sizes that the graph refuses", "[planner][rows]") {
    Graph g;
    const Size tokens = g.symbol("tokens", {.max = 64});
    const Value x = g.input("x", f32, {tokens, 256});
    const Value y = slice(feed_forward_layers(g, x), 0, 10, tokens);
    CHECK(detail::Planner({hopper()}).plan(g, {y}).lists.front().tokens.min == 9);
}

TEST_CASE("plans for two symbols give the right results in every range", "[planner][rows]") {
    Case c;
    const Size batch = c.symbol("batch", {1, 1, 5, 3, 0, 2}), tokens = c.symbol("tokens", {1, 7, 1, 13, 4, 0});
    const Value x = c.input(f32, {batch, tokens, 32});
    const Value y = mul_mat(mul_mat(x, c.weight(f32, {32, 32})) + x, c.weight(f32, {32, 32}));
    c.check({y}, {.exact = false, .rivals = false});
    c.check_on_host({y, sum(y, {.axis = 1})});
}

TEST_CASE("a product is checked at first use with sizes that are within its range", "[first_use][rows]") {
    OpRegistry registry = OpRegistry::standard();
    Variant untried = *std::ranges::find(registry["mul_mat"].variants, "generic/matvec", &Variant::full_name);
    untried.family = Family::adreno;
    registry.add_variant("mul_mat", untried);

    Case c;
    c.graph = Graph(registry);
    const Size batch = c.graph.symbol("batch", {2, 30}), tokens = c.graph.symbol("tokens", {5, 30});
    const Value x = c.graph.input("x", f32, {batch, tokens, 128}), y = mul_mat(x, c.weight(q8_0, {16, 128}));
    detail::PlannerSettings settings = detail::settings_on(device(), {.preferred = "adreno/matvec", .on_demand = true});
    settings.device.kind = DeviceKind::other;
    settings.device.family = Family::generic;
    if (!runs_gpu_forms()) SKIP("needs a driver that runs the kernels of a GPU");
    Plan plan = make_plan(c.graph, build_checked(detail::data_of(c.graph), {y.index()}, device(), settings));

    const Warnings warnings;
    plan.set(batch, 2);
    CHECK(result_for(plan, x, std::vector<float>(1280), y) == std::vector<float>(160));
    CHECK_THAT(plan.explain(), ContainsSubstring("adreno/matvec  mul_mat"));
    CHECK(warnings.text() == "");
}

TEST_CASE("on demand, a run builds its own range and falls back as compile would", "[plan][rows]") {
    const Variant broken{
        .family = device().capabilities().family,
        .name = "broken",
        .dispatch =
            [](const Call&, Workspace&) {
                return std::vector{Launch{"lib/common.cl", "no_such_function"}.pass("unused", 1)};
            },
        .declines = [](const Call& call) { return call.inputs[0].shape[0] == 1 ? "is for more" : ""; }};
    OpRegistry registry = OpRegistry::standard();
    registry.add_variant("neg", broken);
    Graph g(registry);
    const Value x = g.input("x", f32, {g.symbol("rows", {.max = 4}), 1}), w = g.input("w", f32, {1, 1});
    const Value y = neg(mul_mat(x, w));

    const Warnings warnings;
    const Driver driver;
    Plan plan = compile(g, {y}, device(), {.on_demand = true});
    CHECK(driver.build.calls() == 0);
    const Tensor factor(device(), f32, {1, 1});
    Tensor(factor).write(std::vector<float>{2});
    plan.bind(w, factor);
    CHECK(result_for(plan, x, std::vector<float>{3}, y) == std::vector<float>{-6});
    CHECK(warnings.text() == "");

    CHECK(result_for(plan, x, std::vector<float>{1, 2}, y) == std::vector<float>{-2, -4});
    CHECK_THAT(warnings.text(), ContainsSubstring("broken did not build"));
    CHECK(result_for(plan, x, std::vector<float>{4}, y) == std::vector<float>{-8});
}

TEST_CASE("explain warns of a costly op on a fallback variant or on the host", "[planner][rows]") {
    Graph g(with_host_call(std::negate{}));
    const Value x = g.input("x", f32, {g.symbol("tokens", {.max = 64}), 256});
    const Value y = feed_forward_layers(g, x, q4_0);
    CHECK_THAT(explain(g, {y}, hopper()), !ContainsSubstring("Warning"));
    CHECK_THAT(explain(g, {y}, mali_g610()), !ContainsSubstring("Warning"));
    CHECK_THAT(explain(g, {host_call(y)}, hopper()), ContainsSubstring("runs on the host: it has no variant"));

    Capabilities old = hopper();
    old.compute_capability = 61;
    CHECK_THAT(explain(g, {y}, old), ContainsSubstring("Warning: mul_mat+add (2 times, first at row_ranges_test.cpp") &&
                                         ContainsSubstring("fell to generic/gemm_int8: nvidia/"));
}

}  // namespace
}  // namespace quern::test
