// What the NVIDIA variants share, and know of each compute capability. Each `add_` adds those of one source file.
#pragma once

#include <fmt/core.h>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/policy.hpp"

namespace quern::detail {

void add_nvidia_attention(OpRegistry& registry);
void add_nvidia_one_query(OpRegistry& registry);
void add_nvidia_conv_delta_step(OpRegistry& registry);
void add_nvidia_convolutions(OpRegistry& registry);
void add_nvidia_delta_chunks(OpRegistry& registry);
void add_nvidia_normed_ropes(OpRegistry& registry);
void add_nvidia_norms(OpRegistry& registry);
void add_nvidia_products(OpRegistry& registry);
void add_nvidia_rows(OpRegistry& registry);
void add_nvidia_sequence_attention(OpRegistry& registry);

namespace nvidia {

constexpr std::int64_t warp_items = 32;
/// The group size of the links of a persistent kernel. It leaves each item 128 registers.
constexpr std::int64_t link_items = 512;
/// The vectors of a row that an item can keep in its registers.
constexpr std::int64_t row_vectors = 16;

inline std::string needs_capability(const Capabilities& device, int least) {
    if (device.compute_capability < least)
        return fmt::format("needs NVIDIA compute capability {}.{}", least / 10, least % 10);
    // Only a description can have less.
    const bool has_room = device.local_bytes >= 48 << 10 && device.max_group_size >= link_items;
    return has_room ? "" : fmt::format("needs 48 KiB of local memory and groups of {} items", link_items);
}

/// The driver reports 48 KiB, which is its limit for arguments. On Hopper a kernel's own arrays may be this large.
constexpr std::int64_t most_hopper_bytes = 226 << 10;
/// For a kernel that also needs the first-level cache, which has the rest.
inline std::int64_t local_bytes(const Capabilities& device) {
    return device.compute_capability == 90 ? 200 << 10 : local_room(device);
}

/// The layout of 16-bit weights. The dense product copies its tiles to local memory as they are.
constexpr Layout swizzled_tiles{.tile_rows = 64, .tile_groups = 2, .run_words = 4, .swizzled = true};

/// The instructions that drive the tensor cores.
enum class Engine : std::uint8_t { wgmma, mma };
std::string lacks_engine(const Capabilities& device, Engine engine);

enum class LeftOperand : bool { in_registers, in_local_memory };
/// Defines WGMMA_TEXT and SUM_OPERANDS for 64 x `width` results in `sums`. An asm statement must spell out each of
/// them. Both names end in `suffix`.
void define_wgmma(Launch& launch, std::int64_t width, Type half, LeftOperand left, const std::string& suffix = "");

Variant dense_variant(Engine engine);
Variant dense_and_norm_variant();

}  // namespace nvidia
}  // namespace quern::detail
