// Runs in which groups give up waiting for each other.
#include <algorithm>
#include <array>

#include "graph/src/run/device_plan.hpp"
#include "ops/src/core/policy.hpp"
#include "ops/src/core/registry_details.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/device_lists.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/llama_layers.hpp"
#include "tests/support/own_ops.hpp"

namespace quern::test {
namespace {

using Numbers = std::vector<float>;
using Flag = std::array<std::int32_t, 1>;

/// No check at first use makes this number up.
constexpr std::int32_t stall_order = 1'234'567;

/// Each group takes its value from another. If it is told to, it stalls as a real kernel would.
constexpr const char* mirror_source = R"(
INLINE void mirror(const Args* a, int group, int groups, local uchar* scratch) {
    global float *x = (global float*)a->x, *shown = (global float*)a->shown;
    const bool stalls = a->lap == 0 && *(global int*)a->stalls == STALL_ORDER;
    if (stalls) REPORT_FAULT(0);
    if (a->lap == 1) shown[group] = x[group];
    ((global float*)a->y)[group] = stalls || a->lap == 1 ? 1e6f : (a->lap == 0 ? x : shown)[groups - 1 - group];
})";

std::vector<Launch> dispatch_mirror(const Call& call, Workspace& workspace) {
    const Size count = call.inputs[0].count();
    Launch launch{.file = "mirror.cl", .function = "mirror", .groups = count, .source = mirror_source};
    launch.define("STALL_ORDER", stall_order).traits.to_change().groups_meet = true;
    launch.pass("x", call.inputs[0].address).pass("stalls", call.inputs[1].address).pass("y", call.outputs[0].address);
    return {launch.pass("shown", workspace.scratch(4 * count.max()))};
}

/// An app's write to state, which knows nothing of faults.
std::vector<Launch> dispatch_add_to(const Call& call, Workspace& /*workspace*/) {
    Launch launch{.file = "add_to.cl",
                  .function = "add_to",
                  .groups = call.inputs[0].count(),
                  .source =
                      "kernel void add_to(global float* y, global const float* x) { "
                      "y[get_global_id(0)] += x[get_global_id(0)]; }"};
    return {launch.pass("y", call.outputs[0].address).pass("x", call.inputs[1].address)};
}

OpRegistry with_stalling_op() {
    const auto like_first = [](Inference& call) { return std::vector{call.inputs[0]}; };
    const auto reverse = [](const Attributes&, const std::vector<HostArray>& inputs, std::vector<HostArray>& outputs) {
        std::ranges::reverse_copy(inputs[0].values, outputs[0].values.begin());
    };
    OpRegistry registry = with_own_op({.name = "test.mirror", .infer = like_first, .reference = reverse});
    detail::add_variants(registry, {"test.mirror"}, {{Family::generic, "mirror", dispatch_mirror}});
    registry.add({.name = "test.add_to",
                  .infer = like_first,
                  .variants = {{.name = "plain", .dispatch = dispatch_add_to}},
                  .updated_inputs = 1});
    return registry;
}

/// States of two values, and what stalls.
struct Stalling {
    explicit Stalling(const OpRegistry& registry = with_stalling_op()) : graph(registry) {}

    Value state(const Numbers& values) {
        tensors.emplace_back(device(), f32, Extents{1, 2}).write(values);
        return graph.state(tensors.back());
    }
    Value mirror(const Value& of, const Value& flag) { return graph.apply("test.mirror", {of, flag})[0]; }
    Value write(const Value& to, const Value& values) const { return set_rows(to, row, values); }
    Numbers held(std::size_t number) const { return tensors[number].read<float>(); }

    void set(Plan& plan, int first_stalls, int second_stalls) const {
        plan.set(x, Numbers{1, 2});
        plan.set(first, Flag{first_stalls * stall_order});
        plan.set(second, Flag{second_stalls * stall_order});
    }

    Graph graph;
    std::vector<Tensor> tensors;
    Value x = graph.input("x", f32, {1, 2}), first = graph.input("first", i32, {1}),
          second = graph.input("second", i32, {1});
    Value row = graph.weight(Weight("row", i32, {1}, Flag{0}));
};

std::ptrdiff_t lines_in(const Warnings& warnings) { return std::ranges::count(warnings.text(), '\n'); }

TEST_CASE("a persistent kernel is not proven by a run that has stalled", "[stalls][first_use]") {
    if (device().capabilities().family != Family::cpu) SKIP("the CPU's persistent kernel stands in for a GPU's");
    OpRegistry registry = with_stalling_op();
    detail::Policy policy = detail::policy_of(registry, Family::cpu);
    policy.is_measured = [](const Capabilities&) { return false; };
    detail::add_policy(registry, policy);
    // An op without a reference has no check of its own.
    detail::RegistryDetails::op_to_change(registry, "test.mirror").reference = {};
    Stalling s(registry);
    const Value w = s.graph.weight(Weight("w", f32, {64, 64}, Numbers(4096, 1.0F / 64)));
    Value y = s.graph.input("y", f32, {1, 64});
    for (int layer = 0; layer < 30; ++layer) y = mul_mat(y, w);
    const Value always = s.graph.weight(Weight("always", i32, {1}, Flag{stall_order}));

    const Warnings warnings;
    compile(s.graph, {y, s.mirror(s.x, always)}, device());
    CHECK_THAT(warnings.text(), ContainsSubstring("a persistent kernel could not be checked"));
}

TEST_CASE("a run that stalls ends with the right results and the right state", "[stalls]") {
    const int stalled = GENERATE(0, 1);
    const std::string way = GENERATE("run", "start", "profile", "series");
    CAPTURE(stalled, way);
    Stalling s;
    // A total that is read and then replaced, a cache that is written and then read, and an app's own total.
    const Value total = s.state({10, 20}), sum = total + s.mirror(s.x, s.first);
    s.write(total, sum);
    const Value y = s.mirror(s.write(s.state({0, 0}), sum), s.second);
    s.graph.apply("test.add_to", {s.state({100, 200}), y});
    Plan plan = compile(s.graph, {y}, device());

    const Warnings warnings;
    s.set(plan, 0, 0);
    plan.run();
    CHECK(warnings.text().empty());
    s.set(plan, 1 - stalled, stalled);
    if (way == "profile") plan.start_profiling();
    if (way == "series")
        plan.run_series(2, [](std::int64_t) {});
    else
        for (int run = 0; run < 2; ++run) way == "start" ? plan.start().wait() : plan.run();
    if (way == "profile") CHECK(plan.stop_profiling().records.back().run == 1);

    CHECK_THAT(warnings.text(), ContainsSubstring("stalled"));
    CHECK(lines_in(warnings) == 1);
    CHECK(plan.read<float>(y) == Numbers{23, 16});
    CHECK(s.held(0) == Numbers{16, 23});
    CHECK(s.held(1) == Numbers{16, 23});
    CHECK(s.held(2) == Numbers{100 + 21 + 22 + 23, 200 + 12 + 14 + 16});
}

TEST_CASE("no group waits after a write that cannot be repeated", "[stalls]") {
    const int first_stalls = GENERATE(0, 1);
    Stalling s;
    const Value total = s.state({10, 20});
    const Value y = s.mirror(s.write(total, total + s.mirror(s.x, s.first)), s.second);
    Plan plan = compile(s.graph, {y}, device());
    const Warnings warnings;
    s.set(plan, first_stalls, 1);
    plan.run();
    CHECK(lines_in(warnings) == first_stalls);
    CHECK(plan.read<float>(y) == Numbers{21, 12});
    CHECK(s.held(0) == Numbers{12, 21});
}

TEST_CASE("an optimiser takes one step in a run that stalls", "[stalls]") {
    Stalling s;
    const Value parameter = s.state({10, 20});
    const Optimizer optimizer({{"p", s.tensors[0]}}, Sgd{.momentum = 0.5});
    const Value rate = s.graph.input("rate", f32, {});
    optimizer.minimize(s.graph, sum(parameter * s.mirror(s.x, s.first)), rate);
    const Value y = s.mirror(s.x, s.second);
    Plan plan = compile(s.graph, {y}, device());
    plan.set(rate, Numbers{1});
    const Warnings warnings;
    const int stalled = GENERATE(0, 1);
    s.set(plan, 1 - stalled, stalled);
    plan.start().wait();
    CHECK(lines_in(warnings) == 1);
    CHECK(optimizer.batches() == 1);
    CHECK(s.held(0) == Numbers{8, 19});
}

TEST_CASE("a stall in one stage leaves the state of every stage right", "[stalls][stages]") {
    const int stalled = GENERATE(0, 1);
    const bool overlaps = GENERATE(false, true);
    for (const DeviceList& list : device_lists()) {
        CAPTURE(list.name, stalled, overlaps);
        Stalling s;
        std::vector<Placement> placements;
        Value y = s.x;
        for (int stage = 0; stage < 3; ++stage) {
            // A tensor that has not been touched goes to its stage's device, and holds zeros.
            const Value total = s.graph.state(s.tensors.emplace_back(list.devices[0], f32, Extents{1, 2}));
            y = total + (stage == 2 ? y : s.mirror(y, stage == 0 ? s.first : s.second));
            s.write(total, y);
            placements.push_back({y, stage});
        }
        Plan plan = compile(s.graph, {y}, list.devices, {.placements = placements});
        CHECK((plan.explain().find("directly") != std::string::npos) == (list.name == "one context"));
        const Warnings warnings;
        s.set(plan, 1 - stalled, stalled);
        if (overlaps)
            plan.run_series(2, [](std::int64_t) {});
        else
            plan.run(), plan.run();
        CHECK(lines_in(warnings) == 1);
        CHECK(s.held(0) == Numbers{4, 2});
        CHECK(s.held(1) == Numbers{3, 6});
        CHECK(plan.read<float>(y) == Numbers{4, 8});
        CHECK(s.held(2) == Numbers{4, 8});
    }
}

TEST_CASE("an app's kernel in a later stage writes to state once, though a stage before it stalls",
          "[stalls][stages]") {
    for (const DeviceList& list : device_lists()) {
        CAPTURE(list.name);
        Stalling s;
        const Value mirrored = s.mirror(s.x, s.first), y = mirrored + mirrored;
        const Value total = s.graph.state(s.tensors.emplace_back(list.devices[0], f32, Extents{1, 2}));
        const Value added = s.graph.apply("test.add_to", {total, y})[0];
        Plan plan = compile(s.graph, {y}, list.devices, {.placements = {{mirrored, 0}, {y, 1}, {added, 1}}});
        const Warnings warnings;
        plan.set(s.x, Numbers{1, 2});
        plan.set(s.first, Flag{stall_order});
        plan.run();
        CHECK(lines_in(warnings) == 1);
        CHECK(s.held(0) == Numbers{4, 2});
    }
}

TEST_CASE("a stall does not spoil a ring, a shift or a swap of states", "[stalls]") {
    const int stalled = GENERATE(0, 1);
    Stalling s;
    // Each write replaces what an earlier step has read, and a wait follows it.
    const Value a = s.state({1, 2}), b = s.state({3, 4}), ring = s.state({5, 6});
    const Value old_a = a + a, old_b = b + b, old_ring = ring + s.mirror(s.x, s.first);
    s.write(a, old_b), s.write(b, old_a), s.write(ring, s.x);
    const Value y = s.mirror(old_ring, s.second);
    Plan plan = compile(s.graph, {y}, device());
    Tensor given(device(), f32, {1, 2});
    const Tensor result(device(), f32, {1, 2});
    s.set(plan, 1 - stalled, stalled);
    given.write(Numbers{1, 2});
    plan.bind(s.x, given), plan.bind(y, result);
    const Warnings warnings;
    plan.run();
    CHECK(lines_in(warnings) == 1);
    CHECK(result.read<float>() == Numbers{7, 7});
    CHECK(s.held(0) == Numbers{6, 8});
    CHECK(s.held(1) == Numbers{2, 4});
    CHECK(s.held(2) == Numbers{1, 2});
}

/// Layers that each read a state, replace it, and go on with a few short steps.
Value recurrent_layers(Stalling& s, Value y) {
    for (int layer = 0; layer < 3; ++layer) {
        const Value state = s.state({1, 1});
        y = get_rows(get_rows(get_rows(state + y, s.row), s.row), s.row);
        s.write(state, y);
    }
    return y;
}

/// Also lets a CPU's chains be short, and has the planner treat them as NVIDIA's.
OpRegistry with_stalling_chains() {
    OpRegistry registry = with_stalling_op();
    detail::Policy policy = detail::policy_of(registry, Family::cpu);
    policy.chaining = [](const Capabilities& cpu) {
        auto chaining = detail::policy_of(OpRegistry::standard(), Family::cpu).chaining(cpu);
        chaining->least_links = 3, chaining->may_stall = true;
        return chaining;
    };
    detail::add_policy(registry, policy);
    return registry;
}

TEST_CASE("after a stall, the links of a persistent kernel are launched one by one, with no compiling",
          "[stalls][chain]") {
    if (device().capabilities().family != Family::cpu) SKIP("it changes the policy of a CPU");
    Stalling s(with_stalling_chains());
    const Value y = s.mirror(recurrent_layers(s, s.mirror(s.x, s.first)), s.second);
    Plan plan = compile(s.graph, {y}, device(), {.on_demand = true});
    plan.prepare();
    REQUIRE_THAT(plan.explain(), ContainsSubstring("are one persistent kernel"));
    const Warnings warnings;
    const Driver driver;
    for (const int stalls : {0, 1}) {
        s.set(plan, 0, stalls);
        plan.run();
        CHECK(lines_in(warnings) == stalls);
    }
    CHECK(driver.build.calls() == 0);
    CHECK(s.held(0) == Numbers{5, 3});
    CHECK(s.held(1) == Numbers{9, 6});
    CHECK(plan.read<float>(y) == Numbers{10, 14});
}

TEST_CASE("a persistent kernel that changes state as it goes runs wholly or not at all", "[stalls][chain]") {
    if (device().capabilities().family != Family::cpu) SKIP("it changes the policy of a CPU");
    // With a group more than the driver has threads, one never answers while the others wait.
    const auto [absent, follows_write] = GENERATE(table<int, bool>({{0, false}, {1, false}, {1, true}}));
    Capabilities claims = device().capabilities();
    claims.compute_units += absent;
    const Device cpu = detail::Context::make_device(detail::Context::of(device()).handle(), claims, {});
    Stalling s(with_stalling_chains());
    // Each run moves x on by one layer.
    Value y = s.x;
    // This write must not be repeated, so the host cannot answer a missed roll call with a second run.
    const Tensor total(cpu, f32, {1, 2});
    if (follows_write) y = s.graph.apply("test.add_to", {s.graph.state(total), s.x})[0];
    std::vector<Value> outputs;
    for (int layer = 0; layer < 10; ++layer) {
        const Value state = s.graph.state(s.tensors.emplace_back(cpu, f32, Extents{1, 2}));
        const Value old = get_rows(state, s.row);
        outputs.push_back(get_rows(s.write(state, y), s.row));
        y = old;
    }
    outputs.push_back(y);
    Plan plan = compile(s.graph, outputs, cpu);
    REQUIRE_THAT(plan.explain(), ContainsSubstring(follows_write ? "1 to 30 are one" : "0 to 29 are one"));
    const Warnings warnings;
    plan.set(s.x, Numbers{1, 2});
    for (int run = 0; run < 3; ++run) plan.run();
    if (absent == 1) CHECK(lines_in(warnings) == 1);
    if (absent == 0 && lines_in(warnings) != 0) WARN("the machine is so busy that a thread missed the roll call");
    for (std::size_t layer = 0; layer < 10; ++layer) {
        const float factor = layer >= 3 ? 0 : follows_write ? static_cast<float>(3 - layer) : 1;
        CHECK(s.held(layer) == Numbers{factor, 2 * factor});
        CHECK(plan.read<float>(outputs[layer]) == s.held(layer));
    }
}

bool waits(const detail::Chain& chain) {
    return std::ranges::any_of(chain.places, [](const auto& place) { return place.groups_before != 0; });
}

TEST_CASE("on Hopper, a write to a KV cache bars no wait and costs no roll call", "[stalls][chain]") {
    const Llama llama(4);
    const detail::Blueprint blueprint = detail::Planner({hopper()}).plan(llama.graph, {llama.x});
    CHECK(blueprint.lists.at(0).chains.size() == 1);
    for (const detail::StepList& list : blueprint.lists) {
        for (const detail::Step& step : list.steps) CHECK_FALSE((step.must_not_stall || step.is_guarded_by_host));
        for (const detail::Chain& chain : list.chains) CHECK_FALSE(chain.shape.calls_roll);
    }
}

TEST_CASE("on Hopper, a recurrence's states are written after the last wait", "[stalls][chain]") {
    Case c;
    const Value row = c.input(i32, {1}), w = c.weight(f16, {256, 256});
    Value y = c.input(f32, {1, 256});
    for (int layer = 0; layer < 3; ++layer) {
        const Value state = c.state(f32, {1, 256});
        y = mul_mat(mul_mat(y, w) + state, w);
        set_rows(state, row, y);
    }
    const detail::Blueprint blueprint = detail::Planner({hopper()}).plan(c.graph, {y});
    INFO(blueprint.explain());
    const detail::StepList& list = blueprint.lists.at(0);
    REQUIRE(list.chains.size() == 2);
    CHECK(list.chains[0].shape.links == 6);
    CHECK(waits(list.chains[0]));
    CHECK(list.chains[1].shape.links == 3);
    CHECK_FALSE(waits(list.chains[1]));
}

TEST_CASE("on Hopper, many steps that update in place are one persistent kernel with a roll call", "[stalls][chain]") {
    Case c;
    const Value row = c.input(i32, {1}), w = c.weight(f16, {256, 256});
    Value y = c.input(f32, {1, 256});
    const int layers = GENERATE(2, 12);
    for (int layer = 0; layer < layers; ++layer) {
        const Value table = c.state(f32, {1, 256, 3}), x = reshape(mul_mat(y, w), {1, 1, 256});
        const auto [mixed, next] = ssm_conv(x, c.weight(f32, {256, 4}), get_rows(table, row));
        set_rows(table, row, next);
        y = mul_mat(reshape(mixed, {1, 256}), w);
    }
    const detail::Blueprint blueprint = detail::Planner({hopper()}).plan(c.graph, {y});
    INFO(blueprint.explain());
    for (const detail::Chain& chain : blueprint.lists.at(0).chains) CHECK(chain.shape.calls_roll == waits(chain));
    CHECK(blueprint.lists[0].chains.size() == (layers == 2 ? 0 : 1));
}

TEST_CASE("on Hopper, an optimiser's updates are one persistent kernel that never waits", "[stalls][chain]") {
    Graph g;
    NamedTensors parameters;
    Value loss = g.input("x", f32, {});
    for (const char* name : {"a", "b", "c", "d"}) {
        const Tensor parameter(device(), f32, {256, 512});
        parameters.emplace(name, parameter);
        loss = loss * sum(sum(g.state(parameter) * g.state(parameter)));
    }
    Optimizer(parameters, AdamW{}).minimize(g, loss, g.input("rate", f32, {}));
    const detail::Blueprint blueprint = detail::Planner({hopper()}).plan(g, {loss});
    INFO(blueprint.explain());
    const detail::StepList& list = blueprint.lists.at(0);
    REQUIRE_FALSE(list.chains.empty());
    CHECK(list.chains.back().shape.links == 4);
    CHECK(list.chains.back().places.back().round > 0);
    CHECK_FALSE(waits(list.chains.back()));
}

TEST_CASE("NVIDIA's groups that meet give the same bits in two laps", "[stalls]") {
    const Capabilities gpu = device().capabilities().compute_capability >= 70 ? device().capabilities() : hopper();
    Case c;
    const Value rows = c.state(f32, {3, 200000}), tokens = c.state(f32, {2048, 1024});
    const Value w = c.weight(f16, {1024, 1024});
    const std::vector outputs{softmax(rows), layer_norm(rows), layer_norm(mul_mat(tokens, w))};
    const auto meets = [](const detail::Step& step) { return step.launch.traits->groups_meet; };
    const detail::Blueprint blueprint = detail::Planner({gpu}).plan(c.graph, outputs);
    CHECK(std::ranges::count_if(blueprint.lists[0].steps, meets) == (gpu.compute_capability == 90 ? 3 : 2));
    if (device().capabilities().compute_capability < 70) SKIP("the laps take an NVIDIA GPU");

    Plan waiting = compile_with(c.graph, outputs, {gpu});
    detail::Executable executable = detail::build_executable(c.graph, outputs, device(), {gpu});
    for (detail::Step& step : executable.blueprint.lists[0].steps) step.must_not_stall = true;
    Plan in_laps = detail::make_plan(c.graph, std::move(executable));
    for (int run = 0; run < 3; ++run) {
        waiting.run(), in_laps.run();
        for (const Value& y : outputs) CHECK((in_laps.read<float>(y) == waiting.read<float>(y)));
    }
}

}  // namespace
}  // namespace quern::test
