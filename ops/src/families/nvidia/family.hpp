// What the NVIDIA variants share, and know of each compute capability. Each `add_` adds those of one source file.
#pragma once

#include <fmt/core.h>

#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_nvidia_attention(OpRegistry& registry);
void add_nvidia_convolutions(OpRegistry& registry);
void add_nvidia_products(OpRegistry& registry);
void add_nvidia_rows(OpRegistry& registry);

namespace nvidia {

constexpr std::int64_t warp_items = 32;
/// The group size of the links of a persistent kernel. It leaves each item 128 registers.
constexpr std::int64_t link_items = 512;
/// The vectors of a row that an item can keep in its registers.
constexpr std::int64_t row_vectors = 16;

inline std::string needs_capability(const Capabilities& device, int least) {
    return device.compute_capability >= least
               ? ""
               : fmt::format("needs NVIDIA compute capability {}.{}", least / 10, least % 10);
}

/// The driver reports 48 KiB, which is its limit for arguments. On Hopper a kernel's own arrays may be larger.
inline std::int64_t local_bytes(const Capabilities& device) {
    return device.compute_capability == 90 ? 200 << 10 : device.local_bytes;
}

}  // namespace nvidia
}  // namespace quern::detail
