#pragma once

#include "models/decoding/session.hpp"

namespace quern::llm {

/// Perplexity as llama.cpp measures it, so that the two can be compared. A text is cut into chunks that fill the
/// context, and only the second half of each is scored, so that every token that counts has something to go on.
class Perplexity {
public:
    /// Scores one chunk of at least three tokens, from an empty cache. The session must give the logits of all tokens.
    void add(Session& session, std::span<const Token> chunk);

    double value() const;
    /// The standard error of the value.
    double uncertainty() const;
    std::int64_t scored_tokens() const { return count_; }

private:
    std::int64_t count_ = 0;
    /// Of the tokens' negative log-likelihoods.
    double sum_ = 0, sum_of_squares_ = 0;
};

}  // namespace quern::llm
