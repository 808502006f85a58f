// quern-whisper as a user runs it, on the random model of tests/fixtures/make_tiny_whisper.py.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

constexpr const char* tiny_whisper = QUERN_FIXTURES "/tiny-whisper";

/// The fixture script's sound, as 16-bit WAV. In stereo, the channels also hold a tone that cancels between them.
std::string chirps(double seconds, std::uint32_t rate = 16000, std::uint32_t channels = 1) {
    std::string file;
    const auto put = [&](std::uint32_t number, int bytes) {
        for (int i = 0; i < bytes; ++i) file += static_cast<char>(number >> 8 * i);
    };
    const auto frames = static_cast<std::uint32_t>(std::lround(seconds * rate)), bytes = frames * channels * 2;
    file += "RIFF", put(36 + bytes, 4), file += "WAVEfmt ", put(16, 4), put(1, 2), put(channels, 2), put(rate, 4);
    put(rate * channels * 2, 4), put(channels * 2, 2), put(16, 2), file += "data", put(bytes, 4);
    for (std::uint32_t frame = 0; frame < frames; ++frame) {
        const double time = static_cast<double>(frame) / rate, since = std::fmod(time, 0.37);
        const double number = std::round((time - since) / 0.37);
        const double sound = 0.05 * (1 + number) * std::sin(std::numbers::pi * since / 0.37) *
                             std::sin(since * (2000 + 9000 * since * (1 + std::fmod(number, 3))));
        const long tone = channels == 2 ? std::lround(9000 * std::sin(7000 * time)) : 0;
        for (std::uint32_t channel = 0; channel < channels; ++channel)
            put(static_cast<std::uint32_t>(std::lround(sound * 32768) + (channel == 0 ? tone : -tone)), 2);
    }
    return file;
}

Outcome transcribe(const std::string& sound, std::vector<std::string> flags, const std::string& model = tiny_whisper) {
    const ScratchFolder folder;
    folder.write("sound.wav", sound);
    flags.insert(flags.end(), {"-m", model, folder / "sound.wav"});
    return run_program("quern-whisper", flags);
}

nlohmann::json transformers_result(const std::string& name) {
    return nlohmann::json::parse(std::ifstream(std::string(tiny_whisper) + "/expected.json")).at(name);
}

void check_segments(const Outcome& outcome, const nlohmann::json& expected) {
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    const auto transcript = nlohmann::json::parse(outcome.out);
    CHECK(transcript["language"] == expected["language"]);
    REQUIRE(transcript["segments"].size() == expected["tokens"].size());
    double last_end = 0;
    for (std::size_t i = 0; i < expected["tokens"].size(); ++i) {
        const auto& segment = transcript["segments"][i];
        CAPTURE(i);
        CHECK(segment["tokens"] == expected["tokens"][i]);
        // transformers lets a segment end after the sound.
        CHECK(segment["end"] == std::min(expected["ends"][i].get<double>(), 3.3));
        CHECK(segment["start"] >= last_end);
        last_end = segment["end"];
    }
}

TEST_CASE("Whisper gives transformers' transcripts", "[whisper]") {
    const Outcome brief = transcribe(chirps(0.8), {"--exact"});
    CHECK(brief.out == transformers_result("short")["text"].get<std::string>() + "\n");
    CHECK_THAT(brief.err,
               ContainsSubstring("language: " + transformers_result("short")["language"].get<std::string>()));
    CHECK(transcribe(chirps(0.8, 44100, 2), {"--exact"}).out == brief.out);

    check_segments(transcribe(chirps(3.305), {"--exact", "--format", "json"}), transformers_result("long"));
    check_segments(transcribe(chirps(3.305), {"--exact", "--format", "json", "-l", "de", "--translate"}),
                   transformers_result("translated"));

    const ScratchFolder folder;
    CHECK(transcribe(chirps(3.305), {"--exact", "--format", "srt", "-o", folder / "out.srt"}).out == "");
    CHECK(folder.read("out.srt").starts_with("1\n00:00:00,"));
    CHECK_THAT(folder.read("out.srt"), ContainsSubstring("\n\n2\n00:00:0"));

    const auto silent = nlohmann::json::parse(transcribe(chirps(0), {"--exact", "--format", "json"}).out);
    CHECK(silent["segments"].empty());
}

TEST_CASE("Whisper runs with f16 and quantized weights", "[.][slow][whisper]") {
    CHECK(transcribe(chirps(0.8), {}).out == transformers_result("short")["text"].get<std::string>() + "\n");
    const Outcome quantized = transcribe(chirps(0.8), {"--quant", "q8_0", "--explain"});
    CHECK(quantized.status == 0);
    CHECK_THAT(quantized.err, ContainsSubstring("q8_0"));
}

TEST_CASE("quern-whisper names what is wrong with its arguments", "[whisper]") {
    const auto check = [](const Outcome& outcome, int status, const std::string& message) {
        CHECK(outcome.status == status);
        CHECK_THAT(outcome.err, ContainsSubstring(message));
        CHECK(outcome.out == "");
    };
    const std::string sound = chirps(0.1);
    check(run_program("quern-whisper", {"-m", tiny_whisper}), 2, "AUDIO is required");
    check(run_program("quern-whisper", {"-m", tiny_whisper, "absent.wav"}), 1, "absent.wav: there is no such file");
    check(transcribe("<html></html>", {}), 1, "cannot be read as WAV, FLAC, Ogg or MP3");
    check(transcribe(chirps(1, 50), {}), 1, "rate of 50 Hz cannot be converted");
    check(transcribe(sound, {"--format", "vtt"}), 2, "must be text, srt or json");
    check(transcribe(sound, {"-l", "xx"}), 2, "no language 'xx'; it has de en ja");
    check(transcribe(sound, {}, QUERN_FIXTURES "/tiny-gpt2"), 1, "'model_type'");

    const ScratchFolder folder;
    folder.write("a.wav", sound);
    check(run_program("quern-whisper", {"-m", tiny_whisper, folder / "a.wav", "-o", folder / "a.wav"}), 2,
          "would replace the recording");
    std::filesystem::copy(tiny_whisper, folder.path());
    folder.write("generation_config.json", R"({"decoder_start_token_id": 9000})");
    check(transcribe(sound, {}, folder.path()), 1, "the model has 315 tokens");
}

}  // namespace
}  // namespace quern::test
