#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace quern::bench {

/// Tokens a second, over the repeats of one test.
struct Speed {
    double median = 0, min = 0, max = 0;
};

struct LlmResult {
    /// The tokens already in the KV cache when each test starts.
    std::int64_t depth = 0;
    std::int64_t prompt_tokens = 0, decode_tokens = 0;
    /// Empty for a test of no tokens.
    std::optional<Speed> prompt{}, decode{};
};

struct LlmReport {
    std::string model, device;
    std::int64_t repeats = 0;
    /// Those that decode together. The speed is their sum.
    std::int64_t sequences = 1;
    std::vector<LlmResult> results{};

    std::string table() const;
    /// An object for a single result, and otherwise an array of them.
    std::string json() const;
};

}  // namespace quern::bench
