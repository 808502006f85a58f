// Adds an op with an OpenCL kernel of its own: the difference between each value and the one `lag` places before it.
#include <fmt/ranges.h>

#include <quern/op_registry.hpp>
#include <quern/quern.hpp>

namespace {

constexpr const char* source = R"(
kernel void difference(global const float* x, global float* y, int count, int lag) {
    const int i = get_global_id(0);
    if (i < count) y[i] = x[i + lag] - x[i];
})";

struct Difference {
    std::int64_t lag = 1;
    void fields(auto visit) { visit("lag", lag); }
};

std::vector<quern::TensorType> infer(quern::Inference& call) {
    const std::int64_t lag = call.attributes.as<Difference>().lag;
    if (call.inputs.size() != 1 || call.inputs[0].type != quern::f32 || call.inputs[0].rank() != 1 || lag < 1)
        throw quern::GraphError("it takes one f32 vector, and a positive lag");
    call.require(lag, call.inputs[0].shape[0], "the vector is shorter than the lag");
    return {{quern::f32, {call.inputs[0].shape[0] - lag}}};
}

std::vector<quern::Launch> dispatch(const quern::Call& call, quern::Workspace& /*workspace*/) {
    const quern::Size count = call.outputs[0].count();
    quern::Launch launch{.file = "difference.cl",
                         .function = "difference",
                         .groups = (count + 63) / 64,
                         .group_size = 64,
                         .source = source};
    launch.pass("x", call.inputs[0].address).pass("y", call.outputs[0].address);
    launch.pass("count", count).pass("lag", call.attributes.as<Difference>().lag);
    return {launch};
}

quern::Value difference(const quern::Value& x, Difference options, quern::Location where = quern::Location::current()) {
    return x.builder().apply("app.difference", {x}, quern::Attributes::from(options), where)[0];
}

}  // namespace

int main() try {
    quern::OpRegistry registry = quern::OpRegistry::standard();
    registry.add({.name = "app.difference", .infer = infer, .variants = {{.name = "simple", .dispatch = dispatch}}});

    quern::Graph g(registry);
    const auto x = g.input("x", quern::f32, {g.symbol("length", {.min = 2, .max = 1000})});
    const auto y = difference(x * x, {.lag = 2});

    auto plan = quern::compile(g, {y}, quern::Device::best());
    plan.set(x, std::vector<float>{1, 2, 3, 4, 5});
    plan.run();
    fmt::print("{}\n", fmt::join(plan.read<float>(y), " "));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
