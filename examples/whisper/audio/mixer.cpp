#include "whisper/audio/mixer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "whisper/audio/audio.hpp"

namespace quern::whisper {

void Mixer::add(const AVFrame& frame) {
    if (const Shape shape{frame.sample_rate, frame.ch_layout.nb_channels, frame.format}; !resampler_ || shape != shape_)
        start(shape);
    resample(const_cast<const std::uint8_t**>(frame.extended_data), frame.nb_samples);
    if (std::ssize(waiting_) >= sample_rate * shape_.channels) mix();
}

void Mixer::add_silence(double seconds) {
    flush();
    mixed_.resize(mixed_.size() + std::lround(seconds * sample_rate));
}

void Mixer::flush() {
    if (!resampler_) return;
    resample(nullptr, 0);
    mix();
    resampler_.reset();
}

void Mixer::start(const Shape& shape) {
    constexpr int lowest_rate = 1000, highest_rate = 3'072'000, most_channels = 64;
    if (shape.rate < lowest_rate || shape.rate > highest_rate)
        file_.fail(fmt::format("its rate of {} Hz cannot be converted", shape.rate));
    if (shape.channels > most_channels)
        file_.fail(fmt::format("it has more than {} channels, which is Quern's limit", most_channels));
    flush();
    shape_ = shape;
    channel_energies_.assign(shape.channels, 0);
    mean_energy_ = 0;

    // With one layout on both sides, the resampler leaves the channels as they are.
    AVChannelLayout layout{};
    av_channel_layout_default(&layout, shape.channels);
    SwrContext* resampler = nullptr;
    int status = swr_alloc_set_opts2(&resampler, &layout, AV_SAMPLE_FMT_FLT, sample_rate, &layout,
                                     static_cast<AVSampleFormat>(shape.type), shape.rate, 0, nullptr);
    resampler_.reset(resampler);
    if (status >= 0) status = swr_init(resampler);
    if (status < 0) file_.fail(fmt::format("it cannot be resampled: {}", ffmpeg_message(status)));
}

void Mixer::resample(const std::uint8_t** planes, int count) {
    const std::size_t had = waiting_.size(), channels = shape_.channels;
    const int room = std::max(swr_get_out_samples(resampler_.get(), count), 1);
    waiting_.resize(had + room * channels);
    auto* into = reinterpret_cast<std::uint8_t*>(waiting_.data() + had);
    const int made = swr_convert(resampler_.get(), &into, room, planes, count);
    if (made < 0) file_.fail(fmt::format("it cannot be resampled: {}", ffmpeg_message(made)));
    waiting_.resize(had + made * channels);
}

void Mixer::mix() {
    const std::size_t channels = shape_.channels, first = mixed_.size();
    for (std::size_t at = 0; at < waiting_.size(); at += channels) {
        double mean = 0;
        for (std::size_t channel = 0; channel < channels; ++channel) {
            const double sample = waiting_[at + channel];
            channel_energies_[channel] += sample * sample;
            mean += sample / shape_.channels;
        }
        if (!std::isfinite(mean)) file_.fail("a sample is NaN or infinite");
        mean_energy_ += mean * mean;
        mixed_.push_back(static_cast<float>(mean));
    }

    // It is harder to enter than to stay, so that the volume does not jump back and forth.
    const auto loudest = std::ranges::max_element(channel_energies_);
    channels_cancel_ = mean_energy_ < *loudest / (channels_cancel_ ? 10 : 100);
    if (channels_cancel_)
        for (std::size_t i = 0; first + i < mixed_.size(); ++i)
            mixed_[first + i] = waiting_[i * channels + (loudest - channel_energies_.begin())];

    constexpr double kept = 0.75;
    for (double& energy : channel_energies_) energy *= kept;
    mean_energy_ *= kept;
    waiting_.clear();
}

}  // namespace quern::whisper
