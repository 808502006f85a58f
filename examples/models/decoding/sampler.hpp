#pragma once

#include <random>

#include "models/blocks/pass.hpp"
#include "quern/plan.hpp"

namespace quern::llm {

/// In the order in which they act, which is that of transformers. Each default changes nothing.
struct SamplerOptions {
    /// Divides the logit of a recent token by this if it is positive, and otherwise multiplies it.
    double repeat_penalty = 1;
    /// How many tokens count as recent.
    std::int64_t repeat_window = 64;
    /// The tokens that are never chosen, and those that cannot begin an answer.
    std::vector<Token> barred{}, barred_first{};
    /// Some models pad their output with rows that are no token. Only this many are.
    std::optional<std::int64_t> vocabulary{};
    /// As in `SampleOptions`.
    double temperature = 1;
    std::int64_t top_k = 0;
    double top_p = 1;
    double min_p = 0;
};

/// What the choice of a token needs to know, beside the logits.
struct Choice {
    /// From 0 up to 1.
    float draw = 0;
    /// The tokens that it follows.
    std::span<const Token> sequence{};
    bool begins_answer = false;
};

/// The draws of an answer's tokens. A seed gives the same with every compiler.
class Draws {
public:
    explicit Draws(std::uint64_t seed) : random_(seed) {}

    /// The standard fixes the engine's numbers, but not what its distributions make of them.
    float next() { return static_cast<float>(random_() >> 40) * 0x1p-24F; }

private:
    std::mt19937_64 random_;
};

/// The part of a graph that chooses a token from each row of logits.
class Sampler {
public:
    /// No sequence is longer than `context`.
    Sampler(Graph& graph, Value logits, const SamplerOptions& options, std::int64_t context);

    /// i32[rows]. A row whose logits give no distribution has -1.
    const Value& tokens() const { return tokens_; }
    /// Sets the next run's inputs, with a choice for each row.
    void prepare(Plan& plan, std::span<const Choice> choices) const;

private:
    Value penalized(Graph& graph, const Value& logits, const SamplerOptions& options, std::int64_t context);
    Value allowed(Graph& graph, Value logits, const SamplerOptions& options);

    Value draws_;
    std::optional<Value> recent_, begins_answer_;
    Value tokens_;
};

/// What to say where the logits that follow the token at `position` have given -1.
std::string no_choice_at(std::int64_t position);

}  // namespace quern::llm
