// The child of a fork gets an error from all that needs a device, and hangs in nothing.
#include <functional>
#include <future>
#include <optional>

#include "quern/op_registry.hpp"
#include "tests/runtime/os/child.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"

namespace quern::test {
namespace {

TEST_CASE("the child of a fork is told why it has no device, and the parent goes on", "[fork]") {
    // A host op keeps one run going while the process forks.
    std::promise<void> forked;
    OpRegistry registry = OpRegistry::standard();
    registry.add(
        {.name = "app.wait",
         .infer = [](Inference& call) { return call.inputs; },
         .reference = [ended = forked.get_future().share()](const Attributes&, const auto&, auto&) { ended.wait(); }});
    std::optional own = Device::find(quickly_opened_device());
    std::optional<Tensor> tensor = Tensor(*own, f32, {2});
    std::optional<Graph> graph(registry);
    const Value y = graph->state(*tensor) + 1;
    std::optional plan = compile(*graph, {y}, *own);
    std::optional busy = compile(*graph, graph->apply("app.wait", {y}), *own);
    plan->run();
    std::optional run = busy->start();

    const std::vector<std::function<void()>> uses{[&] { plan->run(); },
                                                  [&] { plan->start().wait(); },
                                                  [&] { plan->read<float>(y); },
                                                  [&] { run->wait(); },
                                                  [&] { tensor->read<float>(); },
                                                  [&] { tensor->write(std::vector<float>(2)); },
                                                  [&] { Tensor(*own, f32, {1}).clear(); },
                                                  [&] { compile(*graph, {y}, *own); },
                                                  [&] { own->divide({1}); },
                                                  [] { Device::best(); }};
    for (std::size_t i = 0; i < uses.size(); ++i) {
        CAPTURE(i);
        CHECK(in_a_child([&] { _exit(message_of<DeviceError>(uses[i]).find("fork") == std::string::npos); }) == 0);
    }
    CHECK(in_a_child([&] { run.reset(), busy.reset(), plan.reset(), graph.reset(), tensor.reset(), own.reset(); }) ==
          0);

    forked.set_value();
    run->wait();
    plan->run();
    CHECK(plan->read<float>(y) == std::vector<float>{1, 1});
}

}  // namespace
}  // namespace quern::test
