#include "whisper/spectrogram.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <numbers>
#include <quern/error.hpp>
#include <quern/ops.hpp>
#include <utility>

namespace quern::whisper {
namespace {

constexpr std::int64_t frequencies = frame_samples / 2 + 1;

constexpr std::int64_t samples_of(std::int64_t frames) { return (frames - 1) * hop + frame_samples; }

[[noreturn]] void fail_to_spool() {
    throw FileError(fmt::format("the spectrogram cannot be kept in a temporary file: {}", std::strerror(errno)));
}

/// A cosine for each frequency and then a sine for each, under a Hann window.
Weight fourier_filters() {
    const double turn = 2 * std::numbers::pi / frame_samples;
    std::vector<float> filters(2 * frequencies * frame_samples);
    for (std::int64_t i = 0; i < frequencies * frame_samples; ++i) {
        const std::int64_t time = i % frame_samples;
        const double hann = (1 - std::cos(turn * static_cast<double>(time))) / 2;
        const double angle = turn * static_cast<double>(i / frame_samples * time % frame_samples);
        filters[i] = static_cast<float>(hann * std::cos(angle));
        filters[frequencies * frame_samples + i] = static_cast<float>(hann * std::sin(angle));
    }
    return {"fourier", f32, {2 * frequencies, 1, frame_samples}, filters};
}

/// Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz, or 15 mels, and logarithmic above.
Weight mel_filters(std::int64_t bands) {
    const double growth = std::log(6.4) / 27, top = 15 + std::log(sample_rate / 2e3) / growth;
    const auto edge = [&](std::int64_t number) {
        const double mel = top * static_cast<double>(number) / static_cast<double>(bands + 1);
        return mel < 15 ? mel * 1e3 / 15 : 1e3 * std::exp((mel - 15) * growth);
    };
    std::vector<float> filters;
    for (std::int64_t band = 0; band < bands; ++band) {
        const double low = edge(band), middle = edge(band + 1), high = edge(band + 2);
        for (std::int64_t i = 0; i < frequencies; ++i) {
            const double hertz = static_cast<double>(i * sample_rate) / frame_samples;
            const double height = std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
            filters.push_back(static_cast<float>(std::max(height, 0.0) * 2 / (high - low)));
        }
    }
    return {"mel", f32, {bands, frequencies, 1}, filters};
}

/// [frames, bands]
Value levels_of(const Value& samples, std::int64_t bands) {
    Builder& graph = samples.builder();
    const Value spectrum = conv_1d(samples, graph.weight(fourier_filters()), {.stride = hop});
    const Value power =
        square(slice(spectrum, 1, 0, frequencies)) + square(slice(spectrum, 1, frequencies, 2 * frequencies));
    const Value mel = reshape(conv_1d(power, graph.weight(mel_filters(bands))), {bands, -1});
    // Whisper's own floor of 1e-10 would flatten a quiet recording, and lies below all that it hears of any other.
    return log(maximum(transpose(mel), 1e-20)) * std::numbers::log10e;
}

}  // namespace

Spectrogram::Spectrogram(std::int64_t bands) : bands_(bands), file_(std::tmpfile()) {
    if (!file_) fail_to_spool();
}

void Spectrogram::append(std::span<const float> levels, float peak) {
    if (!std::ranges::all_of(levels, [](float level) { return level < 30; }))
        throw NumericError("the recording's samples are too large to compute with");
    if (std::fwrite(levels.data(), sizeof(float), levels.size(), file_.get()) != levels.size()) fail_to_spool();
    frames_ += std::ssize(levels) / bands_;
    peak_ = std::max(peak_, peak);
}

std::vector<float> Spectrogram::read(Stretch stretch) const {
    std::vector<float> levels(stretch.size() * bands_);
    if (!programs::seek_to(file_.get(), stretch.start * bands_ * std::int64_t{sizeof(float)}) ||
        std::fread(levels.data(), sizeof(float), levels.size(), file_.get()) != levels.size())
        fail_to_spool();
    return levels;
}

FrontEnd::FrontEnd(std::int64_t bands, std::int64_t window, const Device& device, const CompileOptions& options)
    : bands_(bands),
      window_(window),
      samples_(graph_.input("samples", f32, {1, 1, graph_.symbol("samples", {frame_samples, samples_of(window)})})),
      levels_(levels_of(samples_, bands)),
      peak_(max(levels_, {.axis = all_axes})),
      plan_(compile(graph_, {levels_, peak_}, device, options)) {}

Spectrogram FrontEnd::analyse(Audio& audio) {
    // A frame is centred on its time, and sees a mirror image beyond either end of the sound.
    constexpr std::int64_t margin = frame_samples / 2;
    Spectrogram spectrogram(bands_);
    std::vector<float> samples;
    bool ended = !audio.fill(samples, window_ * hop);
    spectrogram.samples = std::ssize(samples);
    samples.resize(window_ * hop);
    const std::vector<float> before(samples.rend() - margin - 1, samples.rend() - 1);
    samples.insert(samples.begin(), before.begin(), before.end());

    for (bool mirrored = false;;) {
        const std::int64_t had = std::ssize(samples);
        ended = ended || !audio.fill(samples, samples_of(window_));
        spectrogram.samples += std::ssize(samples) - had;
        if (ended && !std::exchange(mirrored, true)) {
            const std::vector<float> after(samples.rbegin() + 1, samples.rbegin() + 1 + margin);
            samples.insert(samples.end(), after.begin(), after.end());
        }
        const std::int64_t frames =
            std::min(std::max(spectrogram.samples / hop, window_) - spectrogram.frames(), window_);
        if (frames == 0) return spectrogram;
        plan_.set(samples_, std::span(samples).first(samples_of(frames)));
        plan_.run();
        spectrogram.append(plan_.read<float>(levels_), plan_.read<float>(peak_)[0]);
        samples.erase(samples.begin(), samples.begin() + frames * hop);
    }
}

}  // namespace quern::whisper
