// Ops and variants that an app adds.
#include "tests/support/own_ops.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

using LaunchEdit = std::function<void(Launch&)>;

/// The op "own", of one launch with this source and a group for each value.
OpRegistry with_own_kernel(const std::string& source, const LaunchEdit& edit = [](Launch&) {}) {
    const auto dispatch = [=](const Call& call, Workspace&) {
        Launch launch{.file = "own.cl", .function = "own", .groups = call.inputs[0].count(), .source = source};
        edit(launch.pass("x", call.inputs[0].address).pass("y", call.outputs[0].address).pass_float("shift", 0.5F));
        return std::vector{launch};
    };
    return with_own_op({.name = "own", .variants = {{.name = "own", .dispatch = dispatch}}});
}

/// On the last two columns of [[1, 2, 3], [4, 5, 6]], which is a view with gaps.
std::vector<float> run_own(const OpRegistry& registry) {
    Graph g(registry);
    const Value x = g.input("x", f32, {2, 3}), y = g.apply("own", {slice(x, 1, 1, 3)})[0];
    Plan plan = compile(g, {y}, device());
    return result_for(plan, x, std::vector<float>{1, 2, 3, 4, 5, 6}, y);
}

TEST_CASE("an app's kernel gets dense operands by name, in either style", "[own_ops]") {
    const std::vector<float> shifted{2.5, 3.5, 5.5, 6.5};
    CHECK(run_own(with_own_kernel(R"(
        // kernel void own(int decoy) {
        float add_up(float a, float b) { return a + b; }
        __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void own(
                const float shift,  /* in any order, */
                __global float* restrict y, global const float *x) {
            local float kept[1];
            kept[0] = x[get_global_id(0)];
            y[get_global_id(0)] = add_up(kept[0], shift);
        })")) == shifted);
    CHECK(run_own(with_own_kernel(R"(
        INLINE void own(const Args* a, int group, int groups, local uchar* scratch) {
            STORE(f32, 1, a->y, group, LOAD(f32, 1, a->x, group) + a->shift);
        })")) == shifted);
}

TEST_CASE("mistakes in an app's kernel or launch name their cause", "[own_ops][mistakes]") {
    const auto run = [](
                         const std::string& parameters, const LaunchEdit& edit = [](Launch&) {}) {
        run_own(with_own_kernel("kernel void own(" + parameters + ") {}", edit));
    };
    CHECK_ERROR(BuildError, "'z' of the kernel 'own' has no argument; the launch passes shift, x, y",
                run("global int* z"));
    CHECK_ERROR(BuildError, "is a number, but was passed an address", run("int x"));
    CHECK_ERROR(BuildError, "is a pointer, but was passed a number", run("global float* shift"));
    CHECK_ERROR(BuildError, "declare local arrays inside", run("local float* x"));
    // NVIDIA's compiler ignores #line.
    CHECK_ERROR(BuildError, device().capabilities().compute_capability == 0 ? "own.cl:3" : "nonsense; }",
                run_own(with_own_kernel("kernel void own(global float* x,\nfloat shift) {\nnonsense; }")));
    CHECK_ERROR(BuildError, "no kernel file 'mine.h'", run_own(with_own_kernel("#include \"mine.h\"\n")));
    CHECK_ERROR(BuildError, "so many items", run("", [](Launch& launch) { launch.group_size = 1 << 20; }));
    CHECK_ERROR(BuildError, "1.0 GiB of local memory", run("", [](Launch& launch) { launch.local_bytes = 1 << 30; }));
    CHECK_ERROR(GraphError, "must be positive", run("", [](Launch& launch) { launch.group_size = 0; }));
    CHECK_ERROR(GraphError, "'x' must be the address of", run("", [](Launch& launch) { launch.pass("x", Address{}); }));
}

TEST_CASE("mistakes in an app's definition name their cause", "[own_ops][mistakes]") {
    const auto same = [](Inference& call) { return call.inputs; };
    const auto run = [](OpDefinition op) {
        OpRegistry registry = OpRegistry::standard();
        registry.add(std::move(op));
        run_own(registry);
    };
    const auto shrinking = [](const Attributes&, const auto&, std::vector<HostArray>& outputs) {
        outputs[0].values.pop_back();
    };
    CHECK_ERROR(ArgumentError, "needs a `reference` or a variant", run({"own", same}));
    CHECK_ERROR(ArgumentError, "own: its reference changed", run({"own", same, shrinking}));
    CHECK_ERROR(GraphError, "gave no outputs",
                run({"own", [](Inference&) { return std::vector<TensorType>{}; }, shrinking}));
    CHECK_ERROR(GraphError, "updates an input",
                run({.name = "own", .infer = same, .reference = shrinking, .updated_inputs = 2}));
    OpDefinition shy = with_own_kernel("")["own"];
    shy.variants[0].declines = [](const Call&) { return "is shy"; };
    CHECK_ERROR(GraphError, "no variant takes f32[2, 2] -> f32[2, 2] on this device: generic/own is shy", run(shy));
}

TEST_CASE("op names with a dot are left to apps", "[own_ops]") {
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard()))
        CHECK_THAT(op->name, !ContainsSubstring("."));
}

template <class Number>
constexpr bool can_pass = requires(Launch launch, Number number) { launch.pass("a", number); };
template <class Number>
constexpr bool can_define = requires(Launch launch, Number number) { launch.define("A", number); };

TEST_CASE("no float becomes a size, an integer argument or a macro unasked", "[own_ops]") {
    CHECK((std::is_convertible_v<int, Size> && can_pass<int> && can_define<int>));
    CHECK_FALSE((std::is_convertible_v<float, Size> || can_pass<float> || can_define<float>));
    CHECK_FALSE((std::is_convertible_v<double, Size> || can_pass<double> || can_define<double>));
}

TEST_CASE("an app's variant goes first, and never meets a fused call", "[own_ops]") {
    OpRegistry registry = OpRegistry::standard();
    const auto dispatch = [](const Call&, Workspace&) { return std::vector{Launch{"own.cl", "own"}}; };
    const auto declines = [](const Call& call) { return call.inputs[0].shape[0] == 1 ? "" : "is for one row"; };
    for (const char* op : {"mul_mat", "rms_norm", "silu"})
        registry.add_variant(op, {Family::generic, "own", dispatch, declines});
    const auto explain_for = [&](std::int64_t rows) {
        Case c;
        c.graph = Graph(registry);
        const Value x = rms_norm(c.input(f32, {rows, 64})) * c.weight(f32, {64});
        return explain(c.graph, {gelu(silu(mul_mat(x, c.weight(q4_0, {8, 64}))))}, device().capabilities());
    };
    CHECK_THAT(explain_for(1), ContainsSubstring("generic/own  rms_norm ") &&
                                   ContainsSubstring("generic/own  mul_mat ") &&
                                   ContainsSubstring("generic/own  silu ") && !ContainsSubstring("weights in"));
    CHECK_THAT(explain_for(2), ContainsSubstring("rms_norm+mul+mul_mat+silu+gelu") &&
                                   ContainsSubstring("generic/own takes no fused calls"));
}

TEST_CASE("the examples of extending Quern run", "[own_ops][examples]") {
    const auto output_of = [](const std::string& name) {
        const Outcome outcome = run_program(name, {});
        INFO(outcome.err);
        CHECK(outcome.status == 0);
        return outcome.out;
    };
    CHECK(output_of("quern-own-kernel") == "8 12 16\n");
    CHECK(output_of("quern-host-op") == "16 81\n");
    CHECK(output_of("quern-own-queue") == "1 4 9 16\n");
    CHECK_THAT(output_of("quern-own-variant"),
               ContainsSubstring("generic/by_tanh  silu") && ContainsSubstring("0.000 0.731 3.928 8.999"));
}

TEST_CASE("the example of several users answers two of them alike, whoever else is present", "[examples]") {
    CHECK_THAT(run_program("quern-several-users", {}).out,
               Catch::Matches("after run 22, the first user has (flour[a-z]{19})\n"
                              "after run 41, the second user has rye[a-z]{37}\n"
                              "after run 42, the third user has \\1\n"));
}

}  // namespace
}  // namespace quern::test
