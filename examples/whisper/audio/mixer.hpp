#pragma once

#include <vector>

#include "whisper/audio/ffmpeg.hpp"
#include "whisper/audio/file_bytes.hpp"

namespace quern::whisper {

/// Turns frames of any rate, channels and sample type, which may change from one to the next, into one channel at
/// `sample_rate`. That is the channels' mean or, where they cancel each other, the loudest of them.
class Mixer {
public:
    /// The result is appended to `mixed`. Errors name `file`.
    Mixer(const FileBytes& file, std::vector<float>& mixed) : file_(file), mixed_(mixed) {}

    void add(const AVFrame& frame);
    void add_silence(double seconds);
    /// Passes on all that it holds.
    void flush();

private:
    struct Shape {
        int rate = 0, channels = 0, type = 0;
        bool operator==(const Shape&) const = default;
    };

    void start(const Shape& shape);
    void resample(const std::uint8_t** planes, int count);
    void mix();

    const FileBytes& file_;
    std::vector<float>& mixed_;
    Shape shape_;
    Owned<SwrContext> resampler_;
    /// Resampled, with the channels interleaved.
    std::vector<float> waiting_;
    /// Over the last seconds.
    std::vector<double> channel_energies_;
    double mean_energy_ = 0;
    bool channels_cancel_ = false;
};

}  // namespace quern::whisper
