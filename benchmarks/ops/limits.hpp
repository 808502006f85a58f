#pragma once

#include "benchmarks/ops/timing.hpp"

namespace quern::bench {

/// The most that a device does, in kernels that do nothing else.
struct Limits {
    Timing read, copy, fma;

    static Limits measure(const Device& device);

    /// In GB/s. Which of reading and copying moves more depends on the device.
    double bandwidth() const { return std::max(read.gigabytes_per_s(), copy.gigabytes_per_s()); }
};

}  // namespace quern::bench
