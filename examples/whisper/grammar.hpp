#pragma once

#include <limits>
#include <map>
#include <span>

#include "whisper/listener.hpp"

namespace quern::whisper {

/// The logit of a token that may not be chosen.
constexpr float impossible = -std::numeric_limits<float>::infinity();

/// The tokens that steer a model, and which may follow which. A transcript is a run of segments, each
/// of which is a timestamp, text, and a later timestamp.
struct Grammar {
    /// From the folder's generation_config.json.
    static Grammar open(const std::filesystem::path& folder, std::int64_t vocabulary);

    Token start = 0, end = 0, no_timestamps = 0;
    /// By code, such as "en", and by "transcribe" or "translate". A model for English alone has neither.
    std::map<std::string, Token> languages{}, tasks{};
    /// Tokens that are never chosen, and those that never come first.
    std::vector<Token> banned{}, banned_first{};
    /// In timestamps.
    std::int64_t latest_start = 0;
    /// What a fine-tuned model does unless it is told otherwise. The language may be empty.
    std::string usual_language{};
    bool usually_translates = false;

    /// Its probability after `start` is that of a window without speech.
    Token no_speech() const { return no_timestamps - 1; }
    bool is_timestamp(Token token) const { return token > no_timestamps; }
    /// The spectrogram's frame that a timestamp stands for.
    std::int64_t frame_of(Token timestamp) const { return 2 * std::int64_t{timestamp - no_timestamps - 1}; }

    /// Makes the tokens that may not follow `chosen` impossible.
    void restrict(std::span<float> logits, std::span<const Token> chosen) const;
};

/// "de" for "German", "DE" or "<|de|>". What it does not know comes back in lower case.
std::string language_code(std::string_view language);

}  // namespace quern::whisper
