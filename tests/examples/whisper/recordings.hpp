// Recordings for the tests of quern-whisper.
#pragma once

#include <cmath>
#include <numbers>
#include <span>

#include "tests/support/catch.hpp"
#include "tests/support/file_bytes.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {

inline constexpr const char* tiny_whisper = QUERN_FIXTURES "/tiny-whisper";

using Samples = std::vector<float>;

template <class Wave>
Samples sound_of(double seconds, Wave wave, int rate = 16000) {
    Samples samples(std::lround(seconds * rate));
    for (std::size_t i = 0; i < samples.size(); ++i)
        samples[i] = static_cast<float>(wave(static_cast<double>(i) / rate));
    return samples;
}

/// The fixture script's sound. Each chirp is louder than the one before, up to the tenth.
inline Samples chirps(double seconds, int rate = 16000) {
    const auto wave = [](double time) {
        const double since = std::fmod(time, 0.37), number = std::fmod(std::round((time - since) / 0.37), 10);
        return 0.05 * (1 + number) * std::sin(std::numbers::pi * since / 0.37) *
               std::sin(since * (2000 + 9000 * since * (1 + std::fmod(number, 3))));
    };
    return sound_of(seconds, wave, rate);
}

inline Samples joined(std::initializer_list<Samples> pieces) {
    Samples whole;
    for (const Samples& piece : pieces) whole.insert(whole.end(), piece.begin(), piece.end());
    return whole;
}

/// Of 16-bit samples, with the channels interleaved.
inline std::string wav_of(std::span<const float> samples, std::uint32_t rate = 16000, std::uint16_t channels = 1) {
    std::string data;
    for (const float sample : samples) data += packed(static_cast<std::int16_t>(std::lround(sample * 32768.0)));
    const std::string format = packed(std::uint16_t{1}, channels, rate, rate * channels * 2U,
                                      static_cast<std::uint16_t>(channels * 2), std::uint16_t{16});
    return "RIFF" + u32(36 + data.size()) + "WAVEfmt " + u32(16) + format + "data" + u32(data.size()) + data;
}

inline bool has_ffmpeg() { return std::system("command -v ffmpeg >/dev/null") == 0; }

/// What ffmpeg makes of a WAV file. The last of its `options` is a file's name, or - for a pipe.
inline std::string converted(const std::string& wav, const std::string& options) {
    const ScratchFolder folder;
    folder.write("in.wav", wav);
    const std::string command =
        "cd '" + folder.path().string() + "' && ffmpeg -nostdin -v error -i in.wav " + options + " | cat >./-";
    REQUIRE(std::system(command.c_str()) == 0);
    std::string result = folder.read(options.substr(options.rfind(' ') + 1));
    REQUIRE(!result.empty());
    return result;
}

}  // namespace quern::test
