// Graphs and plans as an app meets them.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "runtime/src/files/writers.hpp"
#include "runtime/src/os/os.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/own_ops.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<std::int32_t>;

Weight wavy_weight(const std::string& name, Type type, std::int64_t rows, std::int64_t columns) {
    Floats values(rows * columns);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i % 1009));
    return {name, type, {rows, columns}, values};
}

/// y = 2x, for up to eight values.
struct Doubler {
    Floats operator()(const Floats& values) { return result_for(plan, x, values, y); }

    Graph graph;
    Value x = graph.input("x", f32, {graph.symbol("n", {.max = 8})});
    Value y = x + x;
    Plan plan = compile(graph, {y}, device());
};

TEST_CASE("a model runs from a weight file in a few lines", "[plan]") {
    const ScratchFolder folder;
    detail::write_safetensors(folder.path() / "model.safetensors",
                              {Weight("token_embd.weight", f32, {2, 2}, Floats{3, 3, -5, 5}),
                               Weight("output_norm.weight", f32, {2}, Floats{1, 2}),
                               Weight("output.weight", f32, {2, 2}, Floats{1, 0, 0, 1})});
    const Ids prompt{0, 1};

    auto file = quern::WeightFile::open(folder.path() / "model.safetensors");

    quern::Graph g;
    auto ids = g.input("ids", quern::i32, {g.symbol("tokens", {.max = 512})});
    auto x = get_rows(g.weight(file["token_embd.weight"]), ids);
    x = rms_norm(x, {.eps = 1e-5F}) * g.weight(file["output_norm.weight"]);
    auto y = softmax(mul_mat(x, g.weight(file["output.weight"])));

    auto plan = quern::compile(g, {y}, device());
    plan.set(ids, prompt);
    plan.run();
    const std::vector<float> probabilities = plan.read<float>(y);

    CHECK(difference(probabilities, Floats{0.268941F, 0.731059F, 0.047426F, 0.952574F}, 1e-4) == "");
    CHECK(plan.shape(y) == Extents{2, 2});
    CHECK_THAT(plan.explain(), ContainsSubstring("rms_norm+mul+mul_mat"));
    CHECK_ERROR(FileError, "the nearest is 'output.weight'", file["ouptut.weight"]);
}

TEST_CASE("mistakes in a graph name their cause and their line", "[mistakes]") {
    Graph g, other;
    const Value x = g.input("x", f32, {3, 64}), w = g.weight(wavy_weight("w", q4_0, 5, 32)),
                ids = g.input("ids", i32, {3});
    CHECK_ERROR(GraphError, "mul_mat: x is f32[3, 64] but w is q4_0[5, 32]; their last axes must match", mul_mat(x, w));
    CHECK_ERROR(GraphError, "may be swapped", mul_mat(w, x));
    CHECK_ERROR(GraphError, "[2, 4) on axis 0 of f32[3, 64] is out of range", slice(x, 0, 2, 4));
    CHECK_ERROR(GraphError, "belongs to another graph", x + other.input("y", f32, {3, 64}));
    CHECK_ERROR(GraphError, "belongs to another graph", compile(other, {x}, device()));
    CHECK_ERROR(GraphError, "'n' belongs to another graph", g.input("y", f32, {other.symbol("n", {.max = 2})}));
    CHECK_ERROR(GraphError, "'1' could be read as a number", g.symbol("1", {.max = 2}));
    CHECK_ERROR(GraphError, "do not broadcast", x + transpose(x));
    CHECK_ERROR(GraphError, "same number of values", reshape(x, {5, -1}));
    CHECK_ERROR(GraphError, "has no axis 2", argmax(x, {.axis = 2}));
    CHECK_ERROR(GraphError, "must be i32 or i64", get_rows(w, x));
    CHECK_ERROR(GraphError, "must be f32, f16 or bf16", softmax(ids));
    CHECK_ERROR(GraphError, "no op 'conv'", g.apply("conv", {x}));
    CHECK_ERROR(GraphError, fmt::format("(plan_test.cpp:{})", __LINE__), mul_mat(w, x));
    const Value orphan = Graph().input("orphan", f32, {1});
    CHECK_ERROR(GraphError, "has been destroyed", silu(orphan));
}

TEST_CASE("mistakes with a plan name their cause, and leave it usable", "[mistakes]") {
    Doubler doubler;
    Plan& plan = doubler.plan;
    const Value input = doubler.x, output = doubler.y;
    CHECK_ERROR(ArgumentError, "the input 'x' has not been set", plan.run());
    CHECK_ERROR(ArgumentError, "has not been run", plan.read<float>(output));
    CHECK_ERROR(ArgumentError, "'n' is at most 8", plan.set(input, Floats(9)));
    CHECK_ERROR(ArgumentError, "holds f32 values, but the host's array holds i32", plan.set(input, Ids{1}));
    CHECK_ERROR(ArgumentError, "not an input", plan.set(output, Floats{1}));
    CHECK(doubler({1, 2}) == Floats{2, 4});
    CHECK_ERROR(ArgumentError, "not one of the outputs", plan.read<float>(input));
    CHECK_ERROR(ArgumentError, "another graph", plan.read<float>(Doubler().y));
    plan.set(input.size(0), 3);
    CHECK_ERROR(ArgumentError, "was given 2 values, but is f32[n], with n = 3", plan.run());
    CHECK(doubler({5}) == Floats{10});
}

TEST_CASE("an output may be an input, or be asked for twice", "[plan]") {
    Graph g;
    const Value x = g.input("x", f32, {2}), y = x + x;
    Plan plan = compile(g, {y, x, y}, device());
    CHECK(result_for(plan, x, Floats{1, 2}, x) == Floats{1, 2});
    CHECK(plan.read<float>(y) == Floats{2, 4});
}

TEST_CASE("a view shows the last run's output, whether or not that came to the host with it", "[plan]") {
    Graph g;
    const Value x = g.input("x", f32, {g.symbol("n", {.max = 8})});
    const Value twice = x + x, halves = cast(x, f16), bound = x * x, numbers = cast(x, i32);
    Plan plan = compile(g, {twice, halves, bound, numbers}, device());
    plan.bind(bound, Tensor(device(), f32, {8}));
    CHECK_ERROR(ArgumentError, "has not been run", plan.view(twice));
    const auto viewed = [&](const Value& output) {
        const std::span<const float> values = plan.view(output);
        return Floats(values.begin(), values.end());
    };
    for (const float first : {1.0F, 5.0F}) {
        plan.set(x, Floats{first, 3});
        plan.run();
        CHECK(viewed(twice) == Floats{2 * first, 6});
        CHECK(viewed(halves) == Floats{first, 3});
        CHECK(viewed(bound) == Floats{first * first, 9});
    }
    CHECK_ERROR(ArgumentError, "holds i32 values", plan.view(numbers));
}

TEST_CASE("plans chain through bound tensors", "[plan]") {
    Doubler first, second;
    const Tensor middle(device(), f32, {3});
    first.plan.bind(first.y, middle);
    second.plan.bind(second.x, middle);
    CHECK(first({1, 2, 3}) == Floats{2, 4, 6});
    second.plan.run();
    CHECK(second.plan.read<float>(second.y) == Floats{4, 8, 12});
    CHECK_ERROR(ArgumentError, "a tensor of 3 values is too small", first({1, 2, 3, 4}));
    CHECK_ERROR(ArgumentError, "already uses that tensor", second.plan.bind(second.y, middle));
    CHECK_ERROR(ArgumentError, "types differ", second.plan.bind(second.y, Tensor(device(), f16, {3})));
}

TEST_CASE("a run writes no more to a bound tensor than its output holds", "[plan]") {
    Graph g;
    const Size n = g.symbol("n", {.max = 4});
    const Value x = g.input("x", f32, {4}), y = slice(x + x, 0, 0, n);
    Plan plan = compile(g, {y}, device());
    const Tensor target(device(), f32, {4});
    plan.bind(y, target);
    plan.set(x, Floats{1, 2, 3, 4});
    plan.set(n, 2);
    plan.run();
    CHECK(target.read<float>() == Floats{2, 4, 0, 0});
}

TEST_CASE("a run at a new size allocates and compiles nothing, and needs no graph", "[plan]") {
    Doubler doubler;
    doubler.graph = Graph();
    const Driver driver;
    CHECK(doubler({1}) == Floats{2});
    CHECK(doubler(Floats(8, 3)) == Floats(8, 6));
    CHECK(driver.launch.calls() == 2);
    CHECK(driver.create_buffer.calls() + driver.build.calls() == 0);
}

TEST_CASE("plans share a repacked weight, give the same bits each run, and read back its bytes", "[plan]") {
    const Weight weight = wavy_weight("w", q4_0, 512, 512);
    std::atomic<int> reads = 0;
    Graph g;
    const Value w =
        g.weight(Weight::from_rows("w", q4_0, {512, 512}, [&](std::int64_t row, std::span<std::byte> bytes) {
            ++reads;
            weight.read_rows(row, bytes);
        }));
    const Value id = g.input("id", i32, {1}), row = get_rows(w, id), y = mul_mat(row, w);
    CHECK(estimate_memory(g, {y}, device().capabilities()).weights == bytes_of(q4_0, 512 * 512));
    CHECK(reads == 0);

    Plan first = compile(g, {y, w}, device());
    reads = 0;
    Plan second = compile(g, {y, row}, device());
    CHECK(reads == 0);
    for (Plan* plan : {&first, &second}) {
        plan->set(id, Ids{511});
        plan->run();
    }
    const Floats decoded = decode(q4_0, weight.bytes());
    CHECK_THAT(first.explain(), ContainsSubstring("weights in"));
    CHECK(first.read<std::byte>(y) == second.read<std::byte>(y));
    CHECK((first.read<std::byte>(w) == weight.bytes()));
    CHECK(second.read<float>(row) == Floats(decoded.end() - 512, decoded.end()));
}

TEST_CASE("a model larger than the device's largest buffer runs", "[plan]") {
    constexpr std::int64_t limit = 1 << 20, count = limit / 4 * 3 / 4;
    Graph g;
    const Value x = g.input("x", f32, {count});
    std::vector<Value> terms;
    for (const float value : {1.F, 2.F, 3.F}) terms.push_back(x + g.constant(Floats(count, value)));
    const Value y = terms[0] + terms[1] + terms[2];
    detail::PlannerSettings settings{device().capabilities(), {.fuse = false}};
    settings.device.max_allocation_bytes = limit;

    Driver driver;
    driver.buffer_limit = limit;
    Plan plan = compile_with(g, {y}, settings);
    CHECK(difference(result_for(plan, x, Floats(count, 10), y), Floats(count, 36), 0) == "");
}

TEST_CASE("compile tells its memory beforehand, reports progress, and can be stopped", "[plan]") {
    Graph g;
    const Value y = g.weight(wavy_weight("w", f32, 8, 32)) + g.state(Tensor(device(), f32, {8, 32}));
    const MemoryUse estimate = estimate_memory(g, {y}, device().capabilities());
    CHECK(std::array{estimate.weights, estimate.state, estimate.activations} ==
          std::array<std::int64_t, 3>{1024, 1024, 1024});

    std::vector<std::string> reports;
    const auto note = [&](const Progress& now) {
        reports.push_back(fmt::format("{} {}/{}", now.task, now.done, now.total));
    };
    CHECK_ERROR(CancelledError, "enough",
                compile(g, {y}, device(), {.on_progress = [](const Progress&) { throw CancelledError("enough"); }}));
    CHECK(compile(g, {y}, device(), {.on_progress = note}).memory().total() == estimate.total());
    CHECK(reports == std::vector<std::string>{"compiling kernels 1/1", "placing weights 1024/1024"});

    const Value vast = silu(g.input("vast", f32, {std::int64_t{1} << 40}));
    CHECK_ERROR(OutOfMemoryError, "the plan needs", compile(g, {vast}, device()));
}

TEST_CASE("an app's own op runs on the host, between kernels", "[plan]") {
    Graph g(with_host_call(std::negate{}));
    const Value x = g.input("x", f32, {2, 2}), negated = host_call(transpose(x + x)), y = negated + negated;
    Plan plan = compile(g, {y}, device());
    CHECK(result_for(plan, x, Floats{1, 2, 3, 4}, y) == Floats{-4, -12, -8, -16});
    CHECK_THAT(plan.explain(), ContainsSubstring("host/reference  call"));
    CHECK_ERROR(ArgumentError, "already an op 'mul'", with_own_op(OpRegistry::standard()["mul"]));
}

TEST_CASE("a started run can be waited for or cancelled", "[plan]") {
    std::promise<void> gate;
    const std::shared_future<void> opened = gate.get_future();
    Graph g(with_host_call([&](double x) { return opened.wait(), -x; }));
    const Value x = g.input("x", f32, {1});
    Value y = x;
    for (int i = 0; i < 101; ++i) y = host_call(y);
    Plan plan = compile(g, {y}, device());
    plan.set(x, Floats{3});

    Run run = plan.start();
    CHECK_ERROR(ArgumentError, "still running", plan.run());
    run.cancel();
    gate.set_value();
    CHECK_ERROR(CancelledError, "of 101 steps", run.wait());
    plan.start().wait();
    CHECK(plan.read<float>(y) == Floats{-3});
}

TEST_CASE("a variant that does not build gives way to the next, with a warning", "[plan]") {
    const Variant broken{
        .family = device().capabilities().family, .name = "broken", .dispatch = [](const Call&, Workspace&) {
            return std::vector{Launch{"lib/common.cl", "no_such_function"}.pass("unused", 1)};
        }};
    OpRegistry registry = with_host_call(std::negate{});
    registry.add_variant("add", broken);
    registry.add_variant("call", broken);
    Graph g(registry);
    const Value x = g.input("x", f32, {3}), y = x + x;

    const Warnings warnings;
    Plan plan = compile(g, {y}, device());
    CHECK(result_for(plan, x, Floats{1, 2, 3}, y) == Floats{2, 4, 6});
    CHECK_THAT(warnings.text(), ContainsSubstring("broken did not build") && ContainsSubstring("no_such_function"));
    CHECK_THAT(plan.explain(), ContainsSubstring("generic/map") && ContainsSubstring("broken did not build"));
    CHECK_ERROR(BuildError, "no_such_function", compile(g, {host_call(x)}, device()));
}

TEST_CASE("two plans work side by side on two threads", "[plan]") {
    const auto work = [](float seed) {
        Doubler doubler;
        int wrong = 0;
        for (int i = 0; i < 200; ++i) wrong += doubler(Floats(1 + i % 8, seed)) != Floats(1 + i % 8, 2 * seed);
        return wrong;
    };
    auto other = std::async(std::launch::async, work, 1.F);
    CHECK(work(100.F) == 0);
    CHECK(other.get() == 0);
}

TEST_CASE("a profile records each step of each run", "[plan]") {
    Doubler doubler;
    doubler.plan.start_profiling();
    CHECK(doubler({1, 2}) == Floats{2, 4});
    CHECK(doubler({3}) == Floats{6});
    const Profile profile = doubler.plan.stop_profiling();
    REQUIRE(profile.records.size() == 2);
    const ProfileRecord& last = profile.records[1];
    CHECK(last.run == 1);
    CHECK(last.bytes == 12);
    CHECK((last.queued <= last.started && last.started <= last.ended && last.ended <= last.completed));
    CHECK_THAT(profile.summary(), ContainsSubstring("generic/map"));

    const ScratchFolder folder;
    profile.save_csv(folder.path() / "steps.csv");
    profile.save_trace(folder.path() / "trace.json");
    // Scripts read these columns, so new ones go at the end.
    const std::string csv = detail::read_file(folder.path() / "steps.csv").value_or("");
    CHECK(csv.starts_with(
        "run,step,ops,variant,kernel,shapes,groups,group_size,queued_ns,submitted_ns,started_ns,ended_ns,completed_ns,"
        "gb_per_s,gflop_per_s,stage"));
    CHECK_THAT(csv, ContainsSubstring("\n1,0,\"add\",\"generic/map\""));
    CHECK_THAT(detail::read_file(folder.path() / "trace.json").value_or(""),
               ContainsSubstring(R"("name":"add","ph":"X")"));
    CHECK_ERROR(FileError, "cannot write", profile.save_csv(folder.path() / "missing" / "steps.csv"));
    CHECK_ERROR(ArgumentError, "not being profiled", doubler.plan.stop_profiling());
}

TEST_CASE("a profile's names stay text in its files", "[plan]") {
    const Profile profile{{{.ops = "=1,\"two\"", .variant = "", .kernel = "", .shapes = ""}}};
    const ScratchFolder folder;
    profile.save_csv(folder.path() / "steps.csv");
    profile.save_trace(folder.path() / "trace.json");
    CHECK_THAT(detail::read_file(folder.path() / "steps.csv").value_or(""), ContainsSubstring(R"(,"'=1,""two""",)"));
    const std::string escaped = R"("name":"=1,\"two\"")";
    CHECK_THAT(detail::read_file(folder.path() / "trace.json").value_or(""), ContainsSubstring(escaped));
}

TEST_CASE("a graph draws itself for Graphviz", "[graph]") {
    Graph g;
    silu(g.input("a \"quoted\" name", f16, {g.symbol("n", {.max = 4})}));
    CHECK(g.to_dot() == R"(digraph quern {
  node [shape=box, style=rounded];
  v0 [shape=ellipse, label="a \"quoted\" name\nf16[n]"];
  n0 [label="silu\nf16[n]"];
  v0 -> n0;
}
)");
}

}  // namespace
}  // namespace quern::test
