#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace quern::llm {

/// In the order in which they act, which is that of transformers. Each default changes nothing.
struct SamplerOptions {
    /// Divides the logit of a recent token by this if it is positive, and otherwise multiplies it.
    double repeat_penalty = 1;
    /// How many tokens count as recent.
    std::int64_t repeat_window = 64;
    /// At 0 the likeliest token is taken.
    double temperature = 1;
    /// Keeps this many of the likeliest tokens, or all if it is 0.
    std::int64_t top_k = 0;
    /// Keeps the fewest tokens that together have this probability.
    double top_p = 1;
    /// Keeps the tokens that have this share of the likeliest one's probability.
    double min_p = 0;
    std::uint64_t seed = 0;
};

/// Chooses tokens from logits. A seed gives the same choices with every compiler.
class Sampler {
public:
    explicit Sampler(const SamplerOptions& options) : options_(options), random_(options.seed) {}

    /// The token to follow `sequence`. Throws an Error if the logits give no distribution.
    std::int32_t sample(std::span<const float> logits, std::span<const std::int32_t> sequence = {});

private:
    struct Choice {
        double weight;
        std::int32_t token;
    };
    std::span<const float> penalized(std::span<const float> logits, std::span<const std::int32_t> sequence);
    double total_weight() const;
    void keep_likeliest();
    std::int32_t draw();

    SamplerOptions options_;
    std::mt19937_64 random_;
    std::vector<float> penalized_;
    std::vector<Choice> choices_;
};

}  // namespace quern::llm
