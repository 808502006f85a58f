// The source of a persistent kernel. A policy's `Chaining` names its skeleton.
#pragma once

#include "ops/src/core/policy.hpp"

namespace quern::detail {

struct ChainShape {
    /// The words of `Link` in a skeleton.
    static constexpr std::size_t header_words = 7;
    /// The words of the skeleton's `Lookahead`, with which a record ends if the chain looks ahead.
    static constexpr std::size_t lookahead_words = 11;

    Chaining chaining{};
    /// One launch for each distinct program.
    std::vector<Launch> kinds{};
    std::size_t links = 0, record_words = 0;
    /// The kernel takes the table, this many buffers, and then this many `long` sizes.
    std::size_t buffers = 0, sizes = 0;
    std::int64_t scratch_bytes = 0;
    /// Whether it begins with kernels/lib/roll_call.cl, and never stalls after that. The roll follows its counters.
    bool calls_roll = false;

    std::int64_t local_bytes() const;
};

constexpr const char* chain_entry_name = "quern_chain";
std::string chain_text(const ChainShape& shape);

}  // namespace quern::detail
