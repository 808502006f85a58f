// What the Adreno variants share.
#pragma once

#include "quern/capabilities.hpp"

namespace quern::detail::adreno {

/// The two sub-group sizes, in lanes.
constexpr int half_wave = 64, full_wave = 128;

inline int widest_wave(const Capabilities& device) {
    return device.has_sub_group_size(full_wave) && device.max_group_size >= full_wave ? full_wave : half_wave;
}

}  // namespace quern::detail::adreno
