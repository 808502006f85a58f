// Small graphs for the tests of stages. They use few kernels, since each device compiles its own.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include "tests/support/device_lists.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/own_ops.hpp"

namespace quern::test {

inline std::vector<float> uniform_floats(std::int64_t count, std::mt19937& random) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random() % 2001) / 4000 - 0.25F;
    return values;
}

/// A weight of zeros that adds the bytes that are read of it to `read`.
inline Weight counted_weight(const Extents& shape, std::atomic<std::int64_t>& read) {
    return Weight::from_rows("counted", f32, shape, [&read](std::int64_t, std::span<std::byte> bytes) {
        std::ranges::fill(bytes, std::byte{});
        read += std::ssize(bytes);
    });
}

/// Looks a row of [10, 20, 30, 40] up on one device, and on the next adds it to a running total.
struct RunningTotal {
    explicit RunningTotal(const Device& device) : total(device, f32, {1, 1}) {}

    Graph graph;
    Tensor total;
    Value index = graph.input("index", i32, {1});
    Value row = get_rows(graph.weight(Weight("table", f32, {4, 1}, std::vector<float>{10, 20, 30, 40})), index);
    Value zero = graph.weight(Weight("zero", i32, {1}, std::vector<std::int32_t>{0}));
    Value sum = graph.state(total) + row;
    Value written = set_rows(graph.state(total), zero, sum);

    static std::array<std::int32_t, 1> of(std::int64_t index) { return {static_cast<std::int32_t>(index)}; }
};

}  // namespace quern::test
