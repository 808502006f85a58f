// quern-whisper as a user runs it, on the random model of tests/fixtures/make_tiny_whisper.py.
#include <nlohmann/json.hpp>

#include "tests/examples/whisper/recordings.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

using nlohmann::json;

Outcome transcribe(const std::string& sound, std::vector<std::string> flags, const std::string& model = tiny_whisper) {
    const ScratchFolder folder;
    folder.write("sound.wav", sound);
    flags.insert(flags.end(), {"-m", model, folder / "sound.wav"});
    return run_program("quern-whisper", flags);
}

void check_refusal(const Outcome& outcome, int status, const std::string& message) {
    CHECK(outcome.status == status);
    CHECK_THAT(outcome.err, ContainsSubstring(message));
    CHECK(outcome.out == "");
}

/// A copy of the model, for a test to change.
struct ChangedWhisper : ScratchFolder {
    ChangedWhisper() { std::filesystem::copy(tiny_whisper, path()); }
    ChangedWhisper(const std::string& file, const json& changes) : ChangedWhisper() {
        json settings = json::parse(read(file).empty() ? "{}" : read(file));
        settings.update(changes);
        write(file, settings.dump());
    }
};

void check_transformers_result(const std::string& name, double seconds, std::vector<std::string> flags,
                               const std::string& model = tiny_whisper) {
    const json expected = json::parse(std::ifstream(std::string(tiny_whisper) + "/expected.json")).at(name);
    flags.insert(flags.end(), {"--format", "json"});
    const Outcome outcome = transcribe(wav_of(chirps(seconds)), flags, model);
    CAPTURE(name, outcome.err, outcome.out);
    REQUIRE(outcome.status == 0);
    const json transcript = json::parse(outcome.out);
    CHECK(transcript["language"] == expected["language"]);
    // transformers also listens to the last moment by itself, and lets a segment end after the sound.
    double last_end = 0;
    for (std::size_t i = 0; last_end < seconds - 0.31; ++i) {
        const json& segment = transcript["segments"].at(i);
        CAPTURE(i);
        CHECK(segment["tokens"] == expected["tokens"].at(i));
        CHECK(segment["end"] == std::min(expected["ends"][i].get<double>(), std::floor(seconds * 100) / 100));
        CHECK(segment["start"] >= last_end);
        last_end = segment["end"];
    }
}

TEST_CASE("Whisper gives transformers' transcripts", "[whisper]") {
    check_transformers_result("short", 0.8, {"--exact"});
    check_transformers_result("prompted", 0.8, {"--exact", "--prompt", "Hi"});
    check_transformers_result("long", 3.305, {"--exact", "-l", "auto"});
    check_transformers_result("translated", 3.305, {"--exact", "-l", "de", "--translate"});
}

TEST_CASE("a fine-tuned Whisper keeps its language and task", "[whisper]") {
    const ChangedWhisper named("generation_config.json", {{"language", "German"}, {"task", "translate"}});
    check_transformers_result("translated", 3.305, {"--exact"}, named.path());
    const ChangedWhisper forced("generation_config.json", json::parse(R"({"forced_decoder_ids": [[1,259], [2,261]]})"));
    check_transformers_result("translated", 3.305, {"--exact"}, forced.path());
    const ChangedWhisper japanese("generation_config.json", {{"language", "<|ja|>"}});
    check_transformers_result("short", 0.8, {"--exact", "-l", "auto"}, japanese.path());
}

TEST_CASE("Whisper runs with f16 and quantized weights", "[.][slow][whisper]") {
    check_transformers_result("short", 0.8, {});
    const Outcome quantized = transcribe(wav_of(chirps(0.8)), {"--quant", "q8_0", "--explain"});
    CHECK(quantized.status == 0);
    CHECK_THAT(quantized.err, ContainsSubstring("q8_0"));
}

TEST_CASE("quern-whisper writes the format that its file's name or --format asks for", "[whisper]") {
    const ScratchFolder folder;
    const std::string late = wav_of(joined({Samples(32 * 16000), chirps(0.8)}));
    CHECK(transcribe(late, {"--exact", "-o", folder / "x.srt"}).out == "");
    CHECK(folder.read("x.srt").starts_with("1\n00:00:31,9"));
    transcribe(late, {"--exact", "-o", folder / "x.srt", "--format", "vtt"});
    CHECK(folder.read("x.srt").starts_with("WEBVTT\n\n00:00:31.9"));

    const Outcome silent = transcribe(wav_of(Samples(40 * 16000)), {"--exact", "--format", "json"});
    CHECK(json::parse(silent.out) == json::parse(R"({"segments": [], "language": null})"));
    CHECK_THAT(silent.err, ContainsSubstring("no speech was found"));
}

TEST_CASE("quern-whisper reads any container from a pipe", "[whisper]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string wav = wav_of(chirps(3.305)), text = transcribe(wav, {"--exact"}).out;
    REQUIRE(text != "");
    const std::vector<std::string> through_pipe{"sh", "-c", R"(cat | "$0" "$@")"};
    for (const auto& [options, name] : {std::pair{"a.flac", "-"}, {"-c:a alac index-last.m4a", "/dev/stdin"}}) {
        const std::string file = converted(wav, options);
        CHECK(run_program("quern-whisper", {"-m", tiny_whisper, "--exact", name}, file, through_pipe).out == text);
    }

    const ScratchFolder folder;
    folder.write("old.txt", "kept");
    const std::string flac = converted(wav, "a.flac");
    check_refusal(transcribe(flac.substr(0, flac.size() - 100), {"--exact", "-o", folder / "old.txt"}), 1,
                  "cannot be read to its end");
    CHECK(folder.read("old.txt") == "kept");
}

TEST_CASE("quern-whisper names what is wrong with its arguments", "[whisper]") {
    const std::string sound = wav_of(chirps(0.1));
    check_refusal(run_program("quern-whisper", {"-m", tiny_whisper}), 2, "AUDIO is required");
    check_refusal(run_program("quern-whisper", {"-m", tiny_whisper, "absent.wav"}), 1,
                  "absent.wav: there is no such file");
    check_refusal(transcribe(sound, {"--format", "ass"}), 2, "must be text, srt, vtt or json");
    check_refusal(transcribe(sound, {"-l", "xx"}), 2, "no language 'xx'; it has de en ja");
    check_refusal(transcribe(sound, {"--prompt", "far too long"}), 2, "has 13 tokens, but the model takes at most 9");
}

TEST_CASE("no setting or tensor of a Whisper model is ignored", "[whisper]") {
    const std::string sound = wav_of(chirps(0.8));
    const auto check = [&](const std::string& file, const std::string& key, const json& value) {
        check_refusal(transcribe(sound, {}, ChangedWhisper(file, {{key, value}}).path()), 1, "'" + key);
    };
    check("config.json", "model_type", "gpt2");
    check("config.json", "activation_function", "relu");
    check("config.json", "num_hidden_layers", 2);
    check("config.json", "quantization_config", {{"bits", 4}});
    check("generation_config.json", "decoder_start_token_id", 9000);
    check("generation_config.json", "repetition_penalty", 1.2);
    check("generation_config.json", "bad_words_ids", json::parse("[[5]]"));
    check("generation_config.json", "forced_decoder_ids", json::parse("[[1, 5]]"));
    check("generation_config.json", "language", "Klingon");
    check("preprocessor_config.json", "sampling_rate", 8000);

    const ChangedWhisper model;
    const std::string weights = model.read("model.safetensors");
    const std::size_t header_bytes = *reinterpret_cast<const std::uint64_t*>(weights.data());
    const std::string data = weights.substr(8 + header_bytes);
    json header = json::parse(weights.substr(8, header_bytes));
    const std::string spoilt = "model.encoder.layers.0.fc1.weight", extra = "model.encoder.layers.1.fc1.weight";

    const std::size_t offset = 8 + header_bytes + header[spoilt]["data_offsets"][0].get<std::size_t>();
    model.write("model.safetensors", std::string(weights).replace(offset, 2, "\xFF\x7F"));
    check_refusal(transcribe(sound, {"--exact"}, model.path()), 1, spoilt);

    header[extra] = {{"dtype", "F16"}, {"shape", {4}}, {"data_offsets", {data.size(), data.size() + 8}}};
    model.write("model.safetensors", counted(header.dump()) + data + std::string(8, 0));
    check_refusal(transcribe(sound, {"--exact"}, model.path()), 1, extra);
}

TEST_CASE("a Whisper model's own output matrix is used, even if its config says that it is tied", "[whisper]") {
    check_transformers_result("short", 0.8, {"--exact"},
                              ChangedWhisper("config.json", {{"tie_word_embeddings", true}}).path());
}

}  // namespace
}  // namespace quern::test
