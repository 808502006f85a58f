// What the Adreno variants share. Each `add_` adds those of one source file.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_adreno_products(OpRegistry& registry);

namespace adreno {

/// The two sub-group sizes, in lanes.
constexpr int half_wave = 64, full_wave = 128;

inline int widest_wave(const Capabilities& device) {
    return device.has_sub_group_size(full_wave) && device.max_group_size >= full_wave ? full_wave : half_wave;
}

}  // namespace adreno
}  // namespace quern::detail
