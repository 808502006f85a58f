// Running plans that have several stages.
#include <future>
#include <numeric>

#include "tests/graph/distributed/staged.hpp"
#include "tests/support/compare.hpp"

namespace quern::test {
namespace {

using Floats = std::vector<float>;

Plan in_two_stages(const RunningTotal& model, const std::vector<Device>& devices) {
    return compile(model.graph, {model.row, model.sum}, devices, {.placements = {{model.row, 0}, {model.sum, 1}}});
}

TEST_CASE("values cross directly within a context, and otherwise through the host", "[stages]") {
    for (const DeviceList& list : device_lists()) {
        INFO(list.name);
        const RunningTotal model(list.devices[0]);
        Plan plan = in_two_stages(model, list.devices);
        CHECK_THAT(plan.explain(), ContainsSubstring(list.name == "one context" ? "f32[1, 1] from stage 0 directly"
                                                                                : "from stage 0 through the host"));
        CHECK(model.total.device() == list.devices[1]);

        plan.set(model.index, RunningTotal::of(1));
        plan.run();
        plan.start().wait();
        plan.start_profiling();
        plan.run();
        const Profile profile = plan.stop_profiling();
        CHECK(profile.records.front().stage == 0);
        CHECK(profile.records.back().stage == 1);
        CHECK(plan.read<float>(model.row) == Floats{20});
        CHECK(plan.read<float>(model.sum) == Floats{60});
    }
}

TEST_CASE("the parts of a divided CPU serve as a list of devices", "[stages]") {
    const Capabilities& whole = device().capabilities();
    if (whole.kind != DeviceKind::cpu || whole.compute_units < 2) SKIP("it needs a CPU with two cores");
    const std::vector<Device> parts = device().divide({1, 1});
    const RunningTotal model(parts[0]);
    Plan plan = in_two_stages(model, parts);
    plan.run_series(4, [&](std::int64_t run) { plan.set(model.index, RunningTotal::of(run)); });
    plan.run();
    CHECK(plan.read<float>(model.sum) == Floats{140});
}

TEST_CASE("a fault in one stage stops the writes to state of the next", "[stages]") {
    for (const DeviceList& list : device_lists()) {
        INFO(list.name);
        const RunningTotal model(list.devices[0]);
        Plan plan = in_two_stages(model, list.devices);
        const auto run = [&](int index) {
            plan.set(model.index, RunningTotal::of(index));
            plan.run();
        };
        run(0);
        CHECK_ERROR(ArgumentError, "get_rows: the index 9 is outside", run(9));
        CHECK(model.total.read<float>() == Floats{10});
        run(2);
        CHECK(model.total.read<float>() == Floats{40});
    }
}

TEST_CASE("the runs of a series overlap, and each keeps its own inputs and outputs", "[stages]") {
    for (const DeviceList& list : device_lists()) {
        INFO(list.name);
        RunningTotal model(list.devices[0]);
        // The index goes to the first and third stages, and the row skips the second.
        const Value units = model.graph.weight(Weight("units", f32, {4, 1}, Floats{1, 2, 3, 4}));
        const Value aside = model.row + model.row, late = get_rows(units, model.index);
        const Value all = late + aside + model.row;
        Plan plan = compile(model.graph, {model.row, all}, list.devices,
                            {.fuse = false, .placements = {{model.row, 0}, {aside, 1}, {all, 2}}});
        std::string calls;
        Floats rows, alls;
        const auto collect = [&](std::int64_t run) {
            calls += "c" + std::to_string(run) + " ";
            rows.push_back(plan.read<float>(model.row)[0]);
            alls.push_back(plan.read<float>(all)[0]);
        };
        const auto series = [&](const std::vector<int>& indices) {
            const auto prepare = [&](std::int64_t run) {
                calls += "p" + std::to_string(run) + " ";
                plan.set(model.index, RunningTotal::of(indices[run]));
            };
            plan.run_series(std::ssize(indices), prepare, collect);
        };
        series({0, 1, 2, 3});
        CHECK(calls == "p0 p1 p2 c0 p3 c1 c2 c3 ");
        CHECK(rows == Floats{10, 20, 30, 40});
        CHECK(alls == Floats{31, 62, 93, 124});
        CHECK(model.total.read<float>() == Floats{100});

        rows.clear();
        CHECK_ERROR(ArgumentError, "the index 7 is outside", series({3, 2, 7, 1}));
        CHECK(rows == Floats{40, 30});
        CHECK(model.total.read<float>() == Floats{170});
        CHECK_ERROR(ArgumentError, "from within its series", plan.run_series(2, [&](std::int64_t) { plan.run(); }));
        series({1});
        CHECK(rows.back() == 20);
    }
}

TEST_CASE("a series does not overlap where two stages share a state", "[stages]") {
    const std::vector<Device>& devices = device_lists()[0].devices;
    Graph g(with_host_call([](double x) { return x + 1; }));
    const Tensor count(devices[0], f32, {1, 1});
    const Value zero = g.input("zero", i32, {1}), before = get_rows(g.state(count), zero), after = host_call(before);
    const Value written = set_rows(g.state(count), zero, after);
    Plan plan = compile(g, {}, devices, {.placements = {{before, 0}, {after, 1}, {written, 0}}});
    plan.set(zero, RunningTotal::of(0));
    plan.run_series(5, {});
    CHECK(count.read<float>() == Floats{5});
}

TEST_CASE("inputs and outputs of stages bind to tensors on any device", "[stages]") {
    for (const DeviceList& list : device_lists()) {
        INFO(list.name);
        const RunningTotal model(list.devices[0]);
        Plan plan = in_two_stages(model, list.devices);
        std::vector<Tensor> rows;
        for (int i = 0; i < 3; ++i) {
            Tensor index(list.devices[i], i32, {1});
            const Tensor sum(list.devices[i], f32, {1, 1});
            index.write(RunningTotal::of(i));
            plan.bind(model.index, index);
            plan.bind(model.row, rows.emplace_back(list.devices[i], f32, Extents{1, 1}));
            plan.bind(model.sum, sum);
            plan.run();
            CHECK(sum.read<float>() == model.total.read<float>());
            CHECK(plan.read<float>(model.sum) == model.total.read<float>());
        }
        for (int i = 0; i < 3; ++i) CHECK(rows[i].read<float>() == Floats{10.0F * (i + 1)});
        CHECK(model.total.read<float>() == Floats{60});
    }
}

TEST_CASE("a cancelled run stops before its next stage", "[stages]") {
    for (const DeviceList& list : device_lists()) {
        INFO(list.name);
        std::promise<void> entered, released;
        int calls = 0;
        Graph g(with_host_call([&](double x) {
            if (++calls == 1) entered.set_value(), released.get_future().wait();
            return x + 1;
        }));
        const Value x = g.input("x", f32, {1}), first = host_call(x), second = host_call(first);
        Plan plan = compile(g, {second}, list.devices, {.placements = {{first, 0}, {second, 1}}});
        plan.set(x, Floats{1});
        Run run = plan.start();
        entered.get_future().wait();
        run.cancel();
        released.set_value();
        CHECK_ERROR(CancelledError, "cancelled", run.wait());
        CHECK(calls == 1);
        plan.run();
        CHECK(plan.read<float>(second) == Floats{3});
    }
}

TEST_CASE("a matrix beyond the largest buffer is split by rows, over devices too", "[stages]") {
    constexpr std::int64_t rows = 1000, columns = 256;
    std::mt19937 random(1);
    const Type type = is_gpu() ? GENERATE(f32, f16, q4_0, q6_k) : q8_0;
    const Weight table("table", type, {rows, columns}, uniform_floats(rows * columns, random));
    const Floats stored = decode(type, table.bytes());
    const std::vector<std::int32_t> indices{0, 383, 384, 767, 768, 999};
    Floats embedded, products;
    for (const std::int32_t index : indices) {
        const auto row = stored.begin() + index * columns;
        embedded.insert(embedded.end(), row, row + columns);
        for (auto other = stored.begin(); other != stored.end(); other += columns)
            products.push_back(static_cast<float>(std::inner_product(row, row + columns, other, 0.0)));
    }
    Floats slopes(embedded.size());
    for (std::int64_t i = 0; i < std::ssize(products); ++i)
        for (std::int64_t column = 0; column < columns; ++column)
            slopes[i / rows * columns + column] += 2 * products[i] * stored[i % rows * columns + column];

    Graph g;
    const Value ids = g.input("ids", i32, {std::ssize(indices)});
    const Value x = get_rows(g.weight(table), ids), y = mul_mat(x, g.weight(table));
    const Value dx = gradients(sum(square(y), {.axis = all_axes}), {x})[0];
    const std::vector<Device> devices = small_devices(1 << 26, bytes_of(type, rows * columns) * 45 / 100);
    for (const std::vector<Device>& used : {devices, {devices[0]}}) {
        Plan plan = compile(g, {x, y, dx}, used, {.precision = Precision::exact});
        CHECK(difference(result_for(plan, ids, indices, x), embedded, 1e-6) == "");
        CHECK(difference(plan.read<float>(y), products, 1e-4) == "");
        CHECK(difference(plan.read<float>(dx), slopes, 1e-4) == "");
        for (const std::int32_t bad : {-1, 1000}) {
            plan.set(ids, std::vector(indices.size(), bad));
            CHECK_ERROR(ArgumentError, "the index " + std::to_string(bad) + " is outside", plan.run());
        }
    }
    CHECK(table.row_range(384, 384) == table.row_range(384, 384));
    CHECK_ERROR(ArgumentError, "has 1000 rows", table.row_range(999, 2));
}

}  // namespace
}  // namespace quern::test
