// Two padded 3x3 convolutions of 16 and 32 channels, each with a 2x2 pool, then a hidden layer of 128.
// benchmarks/scripts/compare_train.py has the same net for PyTorch.
#pragma once

#include <quern/checkpoint.hpp>
#include <quern/graph.hpp>

namespace quern::train {

/// Random parameters for images of that size. Throws an ArgumentError if they are too small.
NamedTensors initial_parameters(const Device& device, std::int64_t height, std::int64_t width, std::uint32_t seed);

/// From [batch, 1, height, width] to [batch, classes].
Value logits_of(Graph& graph, const NamedTensors& parameters, const Value& images);

}  // namespace quern::train
