// Adds an op that runs on the host, between two kernels: the median of each row.
#include <fmt/ranges.h>

#include <algorithm>
#include <quern/op_registry.hpp>
#include <quern/quern.hpp>

namespace {

std::vector<quern::TensorType> infer(quern::Inference& call) {
    if (call.inputs.size() != 1 || call.inputs[0].rank() != 2) throw quern::GraphError("it takes one matrix");
    call.require(1, call.inputs[0].shape[1], "the rows are empty");
    return {{quern::f32, {call.inputs[0].shape[0]}}};
}

void medians(const quern::Attributes& /*attributes*/, const std::vector<quern::HostArray>& inputs,
             std::vector<quern::HostArray>& outputs) {
    const std::int64_t columns = inputs[0].shape[1];
    std::vector<double> values = inputs[0].values;
    for (auto row = values.begin(); double& median : outputs[0].values) {
        std::nth_element(row, row + columns / 2, row + columns);
        median = row[columns / 2];
        row += columns;
    }
}

}  // namespace

int main() try {
    quern::OpRegistry registry = quern::OpRegistry::standard();
    registry.add({.name = "app.median", .infer = infer, .reference = medians});

    quern::Graph g(registry);
    const auto x = g.input("x", quern::f32, {2, 3});
    const auto median = g.apply("app.median", {x * x})[0];
    const auto y = median * median;

    auto plan = quern::compile(g, {y}, quern::Device::best());
    plan.set(x, std::vector<float>{1, -3, 2, 5, 3, 0});
    plan.run();
    fmt::print("{}\n", fmt::join(plan.read<float>(y), " "));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
