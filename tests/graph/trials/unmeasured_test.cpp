// On a GPU that Quern has not been measured on, every program proves itself. Wrong kernels stand in for wrong drivers.
#include "graph/src/trials/call_check.hpp"
#include "graph/src/trials/rounded_operands.hpp"
#include "info/check/samples.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/registry_details.hpp"
#include "tests/graph/trials/pretending.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/llama_layers.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

/// An op of Quern's own for y = 2 x, with a generic variant for each factor.
struct Doubler {
    explicit Doubler(const std::vector<int>& factors, bool must_prove = false) {
        const auto reference = [this](const Attributes&, const std::vector<HostArray>& in,
                                      std::vector<HostArray>& out) {
            ++references;
            std::ranges::transform(in[0].values, out[0].values.begin(), [](double x) { return 2 * x; });
        };
        registry.add({.name = "double", .infer = [](Inference& call) { return call.inputs; }, .reference = reference});
        for (const int factor : factors) {
            const auto dispatch = [=](const Call& call, Workspace&) {
                Launch launch{.file = "double.cl", .function = "twice", .groups = call.inputs[0].count()};
                launch.source =
                    "kernel void twice(global float* x, global float* y) {"
                    "    y[get_global_id(0)] = FACTOR * x[get_global_id(0)]; }";
                launch.define("FACTOR", factor).pass("x", call.inputs[0].address).pass("y", call.outputs[0].address);
                launch.traits.to_change().must_prove = must_prove;
                return std::vector{launch};
            };
            detail::add_variants(registry, {"double"}, {{Family::generic, "by" + std::to_string(factor), dispatch}});
        }
    }

    /// What it makes of 1 there, and the plan.
    std::pair<float, std::string> run_as(const Capabilities& gpu) {
        Graph g(registry);
        const Value x = g.input("x", f32, {1}), y = g.apply("double", {x})[0];
        const ScratchFolder cache;
        Plan plan = compile_as(gpu, g, {y}, reopened(cache.path()));
        return {result_for(plan, x, std::vector<float>{1}, y)[0], plan.explain()};
    }

    OpRegistry registry = OpRegistry::standard();
    int references = 0;
};

Capabilities nvidia_of(int compute_capability) {
    Capabilities gpu = hopper();
    gpu.compute_capability = compute_capability;
    return gpu;
}

TEST_CASE("a generic variant proves itself on every GPU but Hopper", "[first_use]") {
    const Warnings warnings;
    for (const Capabilities& gpu : {unmeasured_gpu(), nvidia_of(86), nvidia_of(120)}) {
        const auto [result, plan] = Doubler({3, 2}).run_as(gpu);
        CHECK(result == 2);
        CHECK_THAT(plan, ContainsSubstring("generic/by3 differs from the reference"));
    }
    Capabilities generic_hopper = hopper();
    generic_hopper.family = Family::generic;
    for (const Capabilities& measured : {hopper(), generic_hopper, eight_cores()}) {
        Doubler trusted({3, 2});
        CHECK(trusted.run_as(measured).first == 3);
        CHECK(trusted.references == 0);
    }
}

TEST_CASE("a launch that asks for it proves itself on Hopper too", "[first_use]") {
    const Warnings warnings;
    CHECK(Doubler({3, 2}, true).run_as(hopper()).first == 2);
    CHECK(Doubler({3, 2}, true).run_as(eight_cores()).first == 3);
}

TEST_CASE("the host runs an op whose last variant is wrong", "[first_use]") {
    const Warnings warnings;
    const auto [result, plan] = Doubler({3}).run_as(unmeasured_gpu());
    CHECK(result == 2);
    CHECK_THAT(plan, ContainsSubstring("runs on the host: generic/by3 differs from the reference"));
}

TEST_CASE("a fused op whose variants are all wrong runs as its parts", "[first_use]") {
    OpRegistry registry = OpRegistry::standard();
    detail::RegistryDetails::op_to_change(registry, "map").variants = {altered(
        "map", "generic/map", "idle", [](const Call&, std::vector<Launch>& launches) { launches.back().groups = 0; })};
    Graph g(registry);
    const Value x = g.input("x", f32, {2}), y = neg(abs(x));
    const Warnings warnings;
    const ScratchFolder cache;
    Plan plan = compile_as(unmeasured_gpu(), g, {y}, reopened(cache.path()));
    CHECK_THAT(warnings.text(), ContainsSubstring("generic/idle differs from the reference"));
    CHECK_THAT(plan.explain(), ContainsSubstring("generic/map  abs") && ContainsSubstring("generic/map  neg"));
    CHECK(result_for(plan, x, std::vector<float>{1, -2}, y) == std::vector<float>{-1, -2});
}

/// What the first-use check of the plan's last task says.
std::string check_of(const Graph& graph, const Value& output, const std::string& variant = "") {
    const detail::Blueprint blueprint =
        detail::Planner({unmeasured_gpu(), {.preferred = variant}}).plan(graph, {output});
    const detail::StepList& list = blueprint.lists.back();
    return detail::CallCheck(list.tasks.back(), list, blueprint, {}, device()).run();
}

TEST_CASE("a check sees every result of a product, though the reference has only a few", "[first_use]") {
    OpRegistry registry = OpRegistry::standard();
    registry.add_variant("mul_mat", altered("mul_mat", "generic/gemm", "short", [](const Call&, auto& launches) {
                             for (Launch& launch : launches) launch.groups = launch.groups - min(launch.groups, 1);
                         }));
    Case c;
    c.graph = Graph(registry);
    const Value y = mul_mat(c.input(f32, {150, 64}), c.weight(q8_0, {300, 64}));
    CHECK(check_of(c.graph, y, "generic/gemm") == "");
    CHECK_THAT(check_of(c.graph, y, "generic/short"), ContainsSubstring(" of 45000 is "));
}

TEST_CASE("data that f32 cannot follow does not condemn a right kernel", "[first_use]") {
    Graph g;
    const Value y = prod(g.input("x", f32, {300, 500}));
    CHECK(check_of(g, y) == "");
}

TEST_CASE("the chance of a few results does not condemn a kernel that rounds", "[first_use]") {
    if (device().capabilities().family != Family::cpu) SKIP("the CPU's mat-vec stands in for one that rounds to int8");
    Case c;
    const Value x = c.input(f32, {1, 352}), normed = rms_norm(x) * c.weight(f32, {352});
    const Value y = square(relu(mul_mat(normed, c.weight(q8_0, {512, 352}))));
    const detail::Blueprint blueprint = detail::Planner({device().capabilities()}).plan(c.graph, {y});
    const detail::StepList& list = blueprint.lists.back();
    // At this width, the first 31 results are off by 1.08%.
    CHECK(detail::CallCheck(list.tasks.back(), list, blueprint, {}, device()).run() == "");
}

TEST_CASE("the check of attention with a large scale has small queries", "[first_use]") {
    Graph g;
    const Value q = g.input("q", f32, {1, 4, 256}), kv = g.input("kv", bf16, {64, 4, 256});
    const Value y = attention(q, kv, kv, {.scale = 1});
    const detail::Blueprint blueprint = detail::Planner({nvidia_of(86)}).plan(g, {y});
    const detail::Task& task = blueprint.lists[0].tasks.back();
    const Call call{task.node.attributes, task.inputs, task.outputs, blueprint.device, blueprint.precision};
    CHECK(detail::range_of_input(task.node, call, 0).value_or(detail::DataRange()).high == 0.125);
    CHECK_FALSE(detail::range_of_input(task.node, call, 1));
}

/// For each task, its check must be quick, and must run the very programs of the plan.
void expect_cheap_checks_of_own_programs(const Graph& graph, const std::vector<Value>& outputs,
                                         const Capabilities& gpu) {
    const detail::Blueprint blueprint = detail::Planner({gpu}).plan(graph, outputs);
    for (const detail::StepList& list : blueprint.lists)
        for (const detail::Step& step : list.steps) {
            if (step.kind != detail::Step::Kind::kernel) continue;
            const detail::Task& task = list.tasks[step.task];
            INFO(gpu.name << ": " << task.node.label << " " << describe_operands(task) << " "
                          << list.range.to_string());
            const detail::SmallCall call = detail::CallCheck::small_call(task, list, blueprint, {}, device());
            const auto [trial, settings] = call.form({});
            CHECK(programs_of(trial.steps(settings)).find(detail::program_key(step.launch)) != std::string::npos);
            CHECK(call.work().on_host <= 5e8);
        }
}

TEST_CASE("the checks of a Llama need no program of their own", "[first_use]") {
    const Llama llama(1);
    for (const Capabilities& gpu : {mali_g610(), amd_gfx1030(), adreno_x1(), arc_a750(), nvidia_of(86)})
        expect_cheap_checks_of_own_programs(llama.graph, {llama.x}, gpu);
    // This one keeps values in 16 bits between its steps.
    const Llama in_halves(1, f16);
    expect_cheap_checks_of_own_programs(in_halves.graph, {in_halves.x}, nvidia_of(86));
}

TEST_CASE("a trial writes and reads rounded values as the host does", "[first_use]") {
    OpRegistry registry = OpRegistry::standard();
    detail::add_rounding_ops(registry);
    const bool woven = GENERATE(false, true);
    for (const Type type : {f16, bf16}) {
        Graph g(registry);
        const Value x = g.input("x", f32, {11, 100}),
                    y = detail::as_read_rounded(detail::from_rounding_step(x), {.type = type, .woven = woven}, 1);
        // This decodes what the first step has stored, and compares both steps with their references.
        Plan plan = compile(g, {y}, device(), {.debug = {.check_steps = true}});
        std::vector<float> values(1100);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251) / 64;
        CHECK(result_for(plan, x, values, y) == values);
        CHECK_THAT(plan.explain(), ContainsSubstring("rounded to " + std::string(name_of(type))));
    }
}

TEST_CASE("the check of an op on views has their strides", "[first_use]") {
    Graph g;
    const Value x = g.input("x", f32, {g.symbol("n", {.max = 64}), 3000, 2000});
    const Value part = slice(slice(x, 2, 1, 1001), 1, 0, 1000);
    const std::vector outputs{contiguous(transpose(x, 1, 2)), softmax(part), part + slice(part, 1, 0, 1),
                              flip(part, {1})};
    expect_cheap_checks_of_own_programs(g, outputs, unmeasured_gpu());
    CHECK(check_of(g, outputs[0]) == "");
    CHECK(check_of(g, outputs[2]) == "");
}

TEST_CASE("a persistent kernel proves itself against its steps, and leaves the state alone", "[first_use]") {
    if (device().capabilities().family != Family::cpu) SKIP("the CPU's persistent kernel stands in for a GPU's");
    OpRegistry registry = OpRegistry::standard();
    detail::Policy policy = detail::policy_of(registry, Family::cpu);
    policy.is_measured = [](const Capabilities&) { return false; };
    detail::add_policy(registry, policy);
    const bool is_wrong = GENERATE(false, true);
    // Only a link has `Args` as a macro.
    registry.add_variant("mul_mat", altered("mul_mat", "cpu/matvec", "linked", [=](const Call&, auto& launches) {
                             if (is_wrong)
                                 launches.back().define("EPILOGUE",
                                                        "return sizeof(__func__) > sizeof(\"epilogue\") ? 0 : first;");
                         }));

    Case c;
    c.graph = Graph(registry);
    const Value x = c.input(f32, {1, 64}), w = c.weight(f32, {64, 64});
    Value y = x;
    for (int layer = 0; layer < 30; ++layer) y = mul_mat(y, w);
    Tensor state(device(), f32, {2, 64});
    state.write(std::vector<float>(128, 7));
    set_rows(c.graph.state(state), c.input(i32, {1}), y);

    const Warnings warnings;
    const Plan plan = compile(c.graph, {y}, device());
    CHECK((plan.explain().find("persistent kernel") == std::string::npos) == is_wrong);
    CHECK(warnings.text().starts_with("a persistent kernel differs from its steps") == is_wrong);
    CHECK(warnings.text().empty() != is_wrong);
    CHECK(state.read<float>() == std::vector<float>(128, 7));
}

TEST_CASE("every op passes its first-use check on a right driver", "[.][slow][first_use]") {
    std::set<std::string> seen;
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard()))
        for (const info::Sample& sample : info::samples_of(*op)) {
            detail::Trial trial(device());
            trial.outputs = sample(trial);
            const detail::Blueprint blueprint = detail::Planner({unmeasured_gpu()}).plan(trial.graph, trial.outputs);
            const detail::StepList& list = blueprint.lists[0];
            for (const detail::Step& step : list.steps) {
                const detail::Task& task = list.tasks[step.task];
                // The formats share their skeletons.
                const std::string kind =
                    fmt::format("{} {} {}", task.node.label, task.inputs.size(), step.launch.function);
                if (step.kind != detail::Step::Kind::kernel || !seen.insert(kind).second) continue;
                INFO(task.node.label << " as " << task.variant->full_name() << " of " << describe_operands(task));
                std::string difference;
                CHECK_NOTHROW(difference = detail::CallCheck(task, list, blueprint, {}, device()).run());
                CHECK(difference == "");
            }
        }
}

}  // namespace
}  // namespace quern::test
