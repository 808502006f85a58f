#pragma once

#include <algorithm>
#include <vector>

namespace quern::bench {

/// Of at least one sample.
inline double median(std::vector<double> samples) {
    std::ranges::sort(samples);
    return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace quern::bench
