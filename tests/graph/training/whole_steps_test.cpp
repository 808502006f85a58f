// A step changes just the parameters that its loss reaches, and all of those or none.
#include <future>
#include <quern/op_registry.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"
#include "tests/support/own_ops.hpp"

namespace quern::test::whole_steps {
namespace {

Tensor one() {
    Tensor tensor(device(), f32, {1});
    tensor.write(std::vector<float>{1});
    return tensor;
}

float value_of(const Tensor& tensor) { return tensor.read<float>().front(); }

TEST_CASE("a parameter that the loss does not reach does not decay", "[training]") {
    const std::int64_t batches = GENERATE(1, 2);
    const Tensor used = one(), frozen = one(), absent = one();
    const Optimizer adamw({{"used", used}, {"frozen", frozen}, {"absent", absent}}, AdamW{},
                          {.batches_per_step = batches});
    Graph g;
    adamw.minimize(g, sum(g.state(used) * stop_gradient(g.state(frozen))), g.constant({0.5}));
    Plan plan = compile(g, {}, device());
    for (std::int64_t i = 0; i < batches; ++i) plan.run();
    CHECK(value_of(used) == Approx(0.495));
    CHECK(value_of(frozen) == 1);
    CHECK(value_of(absent) == 1);
}

TEST_CASE("a step takes the gradients that another graph has summed", "[training]") {
    const Tensor first = one(), second = one();
    const Optimizer sgd({{"first", first}, {"second", second}}, Sgd{}, {.batches_per_step = 2});
    for (const Tensor& parameter : {first, second}) {
        Graph g;
        sgd.minimize(g, sum(g.state(parameter)), g.constant({0.5}));
        compile(g, {}, device()).run();
    }
    CHECK(value_of(first) == 0.75);
    CHECK(value_of(second) == 0.75);
}

TEST_CASE("a run that is cancelled among its updates makes them all", "[training]") {
    std::promise<void> entered, released;
    Graph g(with_host_call([&](double x) {
        entered.set_value();
        released.get_future().wait();
        return x;
    }));
    const Tensor parameter = one();
    const Optimizer sgd({{"x", parameter}}, Sgd{});
    const Value norm = sgd.minimize(g, sum(g.state(parameter)), g.constant({0.5}));
    // More steps follow the pause than the device is given at once.
    const Value paused = host_call(norm);
    Value last = paused;
    for (int i = 0; i < 70; ++i) last = last + 1;
    const bool has_stages = GENERATE(false, true);
    Plan plan = has_stages ? compile(g, {last}, {device(), Device::best()},
                                     {.fuse = false, .placements = {{paused, 0}, {last, 1}}})
                           : compile(g, {last}, device(), {.fuse = false});

    Run run = plan.start();
    entered.get_future().wait();
    run.cancel();
    released.set_value();
    CHECK_NOTHROW(run.wait());
    CHECK(sgd.batches() == 1);
    CHECK(value_of(parameter) == 0.5);
}

}  // namespace
}  // namespace quern::test::whole_steps
