#pragma once

#include <optional>

#include "whisper/spectrogram.hpp"

namespace quern::whisper {

/// Whisper's own times are good to about this many frames.
constexpr std::int64_t time_error = 30;

/// Where a recording may hold speech: wherever sound rises above the steady background for as long as a syllable.
/// Silence, hiss and hum never do, however loud they are, and speech does however quiet it is.
class Activity {
public:
    explicit Activity(const Spectrogram& spectrogram);

    /// The next stretch from `frame` on that has no long pause, with a margin around it, and of at most `longest`.
    std::optional<Stretch> passage_from(std::int64_t frame, std::int64_t longest) const;
    /// How many of these frames are active.
    std::int64_t count_in(Stretch stretch) const;
    /// A segment's times, moved to where its sound starts and ends, and not before `earliest`. None if it has no sound.
    std::optional<Stretch> fit(Stretch segment, std::int64_t earliest) const;

private:
    /// Those that end after `frame`.
    std::span<const Stretch> phrases_from(std::int64_t frame) const;

    /// Both are in order. Phrases have pauses between them, and passages long ones.
    std::vector<Stretch> phrases_, passages_;
};

}  // namespace quern::whisper
