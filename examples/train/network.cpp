#include "train/network.hpp"

#include <fmt/core.h>

#include <cmath>
#include <quern/error.hpp>
#include <quern/ops.hpp>
#include <random>

#include "train/data_set.hpp"

namespace quern::train {

NamedTensors initial_parameters(const Device& device, std::int64_t height, std::int64_t width, std::uint32_t seed) {
    if (height < 4 || width < 4)
        throw ArgumentError(fmt::format("the images are {}x{}, but the net needs at least 4x4", height, width));
    std::mt19937 random(seed);
    NamedTensors parameters;
    // He's initialisation, which keeps the activations' size from one ReLU layer to the next.
    const auto add_layer = [&](const std::string& name, const Extents& shape) {
        Tensor weight(device, f32, shape);
        const std::int64_t inputs = weight.count() / shape[0];
        const float bound = std::sqrt(6 / static_cast<float>(inputs));
        std::vector<float> values(weight.count());
        for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(random);
        weight.write(values);
        parameters.emplace(name + ".weight", weight);
        parameters.emplace(name + ".bias", Tensor(device, f32, {shape[0]}));
    };
    add_layer("conv1", {16, 1, 3, 3});
    add_layer("conv2", {32, 16, 3, 3});
    add_layer("hidden", {128, 32 * (height / 4) * (width / 4)});
    add_layer("output", {classes, 128});
    return parameters;
}

Value logits_of(Graph& graph, const NamedTensors& parameters, const Value& images) {
    const auto weight = [&](const std::string& layer) { return graph.state(parameters.at(layer + ".weight")); };
    const auto bias = [&](const std::string& layer) { return graph.state(parameters.at(layer + ".bias")); };
    Value x = images;
    // After the pool, the ReLU gives the same result from a quarter of the values.
    for (const char* layer : {"conv1", "conv2"})
        x = relu(pool_2d(conv_2d(x, weight(layer), {.padding = 1, .bias = bias(layer)}), Pooling::max, 2));
    x = relu(mul_mat(reshape(x, {x.size(0), -1}), weight("hidden")) + bias("hidden"));
    return mul_mat(x, weight("output")) + bias("output");
}

}  // namespace quern::train
