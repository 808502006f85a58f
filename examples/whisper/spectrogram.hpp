#pragma once

#include <limits>
#include <quern/plan.hpp>

#include "common/os.hpp"
#include "whisper/audio/audio.hpp"

namespace quern::whisper {

/// The samples from one frame to the next: 10 ms.
constexpr std::int64_t hop = 160, frames_per_second = sample_rate / hop;
/// The samples of one frame.
constexpr std::int64_t frame_samples = 400;

/// The frames from `start` until before `end`.
struct Stretch {
    std::int64_t start = 0, end = 0;

    std::int64_t size() const { return end - start; }
    bool operator==(const Stretch&) const = default;
};

/// The base-10 logarithms of a recording's power in each mel band, frame by frame. The encoder needs the peak of the
/// whole recording before it can start, so the frames wait in a temporary file.
class Spectrogram {
public:
    explicit Spectrogram(std::int64_t bands);

    void append(std::span<const float> levels, float peak);
    /// [frames, bands]
    std::vector<float> read(Stretch stretch) const;

    std::int64_t bands() const { return bands_; }
    std::int64_t frames() const { return frames_; }
    /// The frames of the recording itself.
    std::int64_t length() const { return samples / hop; }
    float peak() const { return peak_; }

    /// Of the recording itself, which silence may follow.
    std::int64_t samples = 0;

private:
    std::int64_t bands_, frames_ = 0;
    float peak_ = -std::numeric_limits<float>::infinity();
    programs::OpenFile file_;
};

/// Turns sound into spectrograms, on the device.
class FrontEnd {
public:
    /// A recording shorter than `window` frames is filled up with silence.
    FrontEnd(std::int64_t bands, std::int64_t window, const Device& device, const CompileOptions& options);

    Spectrogram analyse(Audio& audio);
    Plan& plan() { return plan_; }

private:
    std::int64_t bands_, window_;
    Graph graph_;
    Value samples_, levels_, peak_;
    Plan plan_;
};

}  // namespace quern::whisper
