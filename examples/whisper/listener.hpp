#pragma once

#include <span>
#include <vector>

#include "models/text/vocabulary.hpp"

namespace quern::whisper {

using llm::Token;

/// A speech model, as decoding sees it.
class Listener {
public:
    virtual ~Listener() = default;

    /// Encodes levels[frames, bands] of a spectrogram with this peak.
    virtual void listen(std::span<const float> levels, float peak) = 0;
    /// Takes the token at this place, in place of any that was there or later. Returns the logits of the next.
    virtual std::vector<float> feed(Token token, std::int32_t place) = 0;

    /// The most frames, and the most tokens.
    virtual std::int64_t window() const = 0;
    virtual std::int64_t context() const = 0;
};

}  // namespace quern::whisper
