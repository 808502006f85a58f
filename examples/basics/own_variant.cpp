// Gives the built-in op `silu` another kernel, and has Quern check it against the op's reference.
#include <fmt/ranges.h>

#include <quern/op_registry.hpp>
#include <quern/quern.hpp>

namespace {

constexpr const char* source = R"(
kernel void silu_by_tanh(global const float4* x, global float4* y, int vectors) {
    const int i = get_global_id(0);
    if (i < vectors) y[i] = x[i] * (0.5f + 0.5f * tanh(0.5f * x[i]));
})";

std::string declines(const quern::Call& call) {
    // A built-in op may be given views.
    const quern::Operand& x = call.inputs[0];
    const bool is_dense_vector = x.rank() == 1 && x.strides[0] == 1 && x.address.offset.is_multiple_of(16);
    return x.type == quern::f32 && is_dense_vector && x.count().is_multiple_of(4) ? "" : "needs a vector of float4s";
}

std::vector<quern::Launch> dispatch(const quern::Call& call, quern::Workspace& /*workspace*/) {
    const quern::Size vectors = call.inputs[0].count() / 4;
    quern::Launch launch{.file = "silu.cl",
                         .function = "silu_by_tanh",
                         .groups = (vectors + 63) / 64,
                         .group_size = 64,
                         .source = source};
    return {launch.pass("x", call.inputs[0].address).pass("y", call.outputs[0].address).pass("vectors", vectors)};
}

}  // namespace

int main() try {
    quern::OpRegistry registry = quern::OpRegistry::standard();
    registry.add_variant("silu", {.name = "by_tanh", .dispatch = dispatch, .declines = declines});

    quern::Graph g(registry);
    const auto x = g.input("x", quern::f32, {4});
    const auto y = silu(x * x);

    auto plan = quern::compile(g, {y}, quern::Device::best(), {.debug = {.check_steps = true}});
    plan.set(x, std::vector<float>{0, 1, 2, 3});
    plan.run();
    fmt::print("{}{:.3f}\n", plan.explain(), fmt::join(plan.read<float>(y), " "));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
