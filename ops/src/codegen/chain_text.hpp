// The source of a persistent kernel. See chain.cl in kernels/nvidia and kernels/cpu.
#pragma once

#include "quern/launch.hpp"

namespace quern::detail {

struct ChainShape {
    /// The words of `Stage` in kernels/nvidia/stages.cl and kernels/cpu/chain.cl.
    static constexpr std::size_t header_words = 7;

    /// One launch for each distinct program.
    std::vector<Launch> kinds{};
    std::size_t stages = 0, record_words = 0;
    /// The kernel takes the table, this many buffers, and then this many `long` sizes.
    std::size_t buffers = 0, sizes = 0;
    std::int64_t scratch_bytes = 0;

    /// A CPU's groups have one item.
    bool is_for_cpu() const { return kinds[0].group_size == 1; }
    std::int64_t local_bytes() const;
};

constexpr const char* chain_entry_name = "quern_chain";
std::string chain_text(const ChainShape& shape);

}  // namespace quern::detail
