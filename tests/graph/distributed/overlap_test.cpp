// Whether stages are at work at the same time. A host function in the middle of one looks at the other, so nothing
// here depends on how long a step takes.
#include <future>

#include "runtime/src/device/context.hpp"
#include "runtime/src/device/opencl.hpp"
#include "tests/graph/distributed/staged.hpp"

namespace quern::test {
namespace {

/// Two stages. One stores a run's number in `latest`, and the other passes it through a host function.
struct WatchedStage {
    WatchedStage(const std::vector<Device>& devices, int watcher, const std::function<void(double run)>& watch)
        : graph(with_host_call([watch](double run) { return watch(run), run; })),
          latest(devices[1 - watcher], f32, {1, 1}),
          plan(compile_on(devices, watcher)) {}

    Plan compile_on(const std::vector<Device>& devices, int watcher) {
        const Value zero = graph.weight(Weight("zero", i32, {1}, std::vector<std::int32_t>{0}));
        const auto store = [&](const Value& x) { return get_rows(set_rows(graph.state(latest), zero, x), zero); };
        const Value first = watcher == 0 ? host_call(number) : store(number);
        const Value second = watcher == 0 ? store(first) : host_call(first);
        return compile(graph, {second}, devices, {.fuse = false, .placements = {{first, 0}, {second, 1}}});
    }
    void prepare(std::int64_t run) { plan.set(number, std::array{static_cast<float>(run + 1)}); }

    Graph graph;
    Tensor latest;
    Value number = graph.input("number", f32, {1, 1});
    Plan plan;
};

TEST_CASE("in the middle of one stage's run, the other stage does its own", "[stages]") {
    for (const DeviceList& list : device_lists())
        for (const int watcher : {0, 1}) {
            INFO(list.name << ", seen from stage " << watcher);
            std::vector<float> seen;
            WatchedStage model(list.devices, watcher, [&](double) { seen.push_back(model.latest.read<float>()[0]); });
            model.plan.run_series(4, [&](std::int64_t run) { model.prepare(run); });
            CHECK(seen == (watcher == 0 ? std::vector<float>{0, 1, 2, 3} : std::vector<float>{2, 3, 4, 4}));
        }
}

TEST_CASE("a stage goes on while the device before it is still busy with the next run", "[stages]") {
    if (is_gpu()) SKIP("a GPU's driver may hold the host up behind a user event");
    const std::vector<Device>& devices = device_lists()[1].devices;
    std::promise<void> reached;
    WatchedStage model(devices, 1, [&](double run) {
        if (run == 1) reached.set_value();
    });

    // The first device cannot do the second run until the second has got to its host function in the first run.
    const cl::CommandQueue& queue = detail::Context::of(devices[0]).queue().handle();
    cl::UserEvent gate(queue.getInfo<CL_QUEUE_CONTEXT>());
    auto opened_in_time = std::async(std::launch::async, [&gate, signal = reached.get_future()] {
        const bool in_time = signal.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
        gate.setStatus(CL_COMPLETE);
        return in_time;
    });
    model.plan.run_series(2, [&](std::int64_t run) {
        model.prepare(run);
        const std::vector<cl::Event> events{gate};
        if (run == 1) REQUIRE(queue.enqueueBarrierWithWaitList(&events) == CL_SUCCESS);
    });
    CHECK(opened_in_time.get());
    CHECK(model.latest.read<float>()[0] == 2);
}

}  // namespace
}  // namespace quern::test
