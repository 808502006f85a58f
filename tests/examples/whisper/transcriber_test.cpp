// How windows are chosen, judged and timed, on real spectrograms and with a model that follows a script.
#include "whisper/transcriber.hpp"

#include <algorithm>
#include <utility>

#include "tests/examples/whisper/recordings.hpp"
#include "tests/support/device.hpp"
#include "whisper/output.hpp"

namespace quern::test {
namespace {

using whisper::Segment;

/// The fixture's tokens, with timestamps for 30 seconds.
constexpr llm::Token first_timestamp = 266, all_tokens = first_timestamp + 1501;
constexpr std::int64_t mel_bands = 80, window_frames = 3000;

struct Line {
    double start;
    std::string text;
    double end;
};

/// What a model makes of a window.
struct Script {
    std::vector<Line> lines{};
    std::string language = "en";
    bool hears_speech = true, is_sure = true;
    /// The share of English, if the language is another.
    float english = 0;
};

struct Window {
    double seconds;
    float peak;
    /// Whether it holds much above 4 kHz, which only `speech` does.
    bool has_speech;
    /// The share of its frames that are loud near 1.6 kHz, as only `german` is.
    float german;
};

class ScriptedModel : public whisper::Listener {
public:
    explicit ScriptedModel(std::function<Script(const Window&)> write) : write_(std::move(write)) {
        grammar.latest_start = 50;
    }

    void listen(std::span<const float> levels, float peak) override {
        bool has_speech = false;
        for (std::size_t at = 72; at < levels.size(); at += mel_bands) has_speech |= levels[at] > peak - 2.5F;
        float german = 0, sounding = 1e-3F;
        for (std::size_t at = 0; at < levels.size(); at += mel_bands) {
            const auto frame = levels.subspan(at, mel_bands);
            if (std::ranges::max(frame) < peak - 2) continue;
            ++sounding;
            if (std::ranges::max(frame.subspan(32, 16)) > peak - 2) ++german;
        }
        windows.push_back({static_cast<double>(levels.size()) / mel_bands / 100, peak, has_speech, german / sounding});
        script_ = write_(windows.back());
        transcript_.clear();
        const auto at = [](double time) { return static_cast<llm::Token>(first_timestamp + std::lround(time * 50)); };
        for (const auto& [start, text, end] : script_.lines) {
            transcript_.push_back(at(start));
            for (const char c : text) transcript_.push_back(c - '!');
            transcript_.push_back(at(end));
        }
    }

    std::vector<float> feed(llm::Token token, std::int32_t place) override {
        fed.resize(place);
        fed.push_back(token);
        std::vector<float> logits(all_tokens, -30);
        if (token == grammar.start) {
            logits[grammar.languages.at("en")] = std::log(script_.english + 1e-12F);
            logits[grammar.languages.at(script_.language)] = std::log(1 - script_.english + 1e-12F);
            logits[grammar.no_speech()] = script_.hears_speech ? -9 : 2;
            return logits;
        }
        if (place == 1) decoded_as = token;
        const std::size_t written = std::ranges::find(fed.rbegin(), fed.rend(), grammar.start) - fed.rbegin() - 2;
        if (!script_.is_sure) std::fill_n(logits.begin(), 20, -0.1F);
        logits[grammar.end] = -10;
        logits[written < transcript_.size() ? transcript_[written] : grammar.end] = 0;
        return logits;
    }

    std::int64_t window() const override { return window_frames; }
    std::int64_t context() const override { return 448; }

    whisper::Grammar grammar = whisper::Grammar::open(tiny_whisper, all_tokens);
    std::vector<Window> windows;
    std::vector<llm::Token> fed;
    llm::Token decoded_as = 0;

private:
    std::function<Script(const Window&)> write_;
    Script script_;
    std::vector<llm::Token> transcript_;
};

struct Transcript {
    std::vector<Segment> segments;
    std::string language;
    /// What each segment was decoded as.
    std::vector<llm::Token> languages{};
};

Transcript transcript_of(const Samples& sound, ScriptedModel& model, const whisper::Wishes& wishes = {}) {
    const ScratchFolder folder;
    folder.write("a.wav", wav_of(sound));
    whisper::Audio audio(folder / "a.wav");
    const whisper::Spectrogram spectrogram = whisper::FrontEnd(mel_bands, window_frames, device(), {}).analyse(audio);
    const llm::Tokenizer tokenizer = llm::Tokenizer::open(tiny_whisper);
    whisper::Transcriber transcriber(model, model.grammar, tokenizer, spectrogram,
                                     {wishes, model.grammar, tokenizer, model.context()});
    Transcript transcript{{}, transcriber.language()};
    while (!transcriber.is_done())
        for (const Segment& segment : transcriber.next_segments()) {
            transcript.segments.push_back(segment);
            transcript.languages.push_back(model.decoded_as);
        }
    return transcript;
}

Samples silence(double seconds) { return Samples(std::lround(seconds * 16000)); }

Samples noise(double seconds, double volume, double redness = 0) {
    std::mt19937 random(2);
    double last = 0;
    return sound_of(seconds, [&](double) {
        const double white = static_cast<double>(random()) / std::mt19937::max() - 0.5;
        return last = redness * last + volume * white * std::sqrt(1 - redness * redness);
    });
}

/// Three syllables a second, at these pitches in radians a second.
Samples syllables(double seconds, double volume, double low, double high) {
    return sound_of(seconds, [=](double time) {
        return volume * std::pow(std::sin(3 * std::numbers::pi * time), 2) *
               (std::sin(low * time) + std::sin(high * time));
    });
}
Samples speech(double seconds, double volume = 0.2) { return syllables(seconds, volume, 3000, 37600); }
Samples german(double seconds) { return syllables(seconds, 0.2, 10000, 37600); }
Samples music(double seconds) { return syllables(seconds, 0.2, 2000, 5000); }

Script one_word(const Window& window) { return {{{0, "word", window.seconds}}}; }

double start_of(const Segment& segment) { return static_cast<double>(segment.time.start) / 100; }

TEST_CASE("Whisper is not asked about silence, noise, hum or clicks", "[whisper]") {
    const Samples hum = sound_of(8, [](double time) { return 0.3 * std::fmod(50.2 * time, 1); });
    const Samples clicks = sound_of(8, [](double time) { return std::fmod(time, 0.5) < 0.002 ? 0.9 : 0; });
    ScriptedModel model(one_word);
    const Samples all = joined({silence(40), noise(30, 0.5), noise(9, 1e-4), noise(20, 0.3, 0.98), hum, clicks});
    for (const Samples& sound : {all, noise(0.7, 0.5), silence(0)}) {
        const Transcript transcript = transcript_of(sound, model);
        CHECK(transcript.segments.empty());
        CHECK(transcript.language == "");
    }
    CHECK(model.windows.empty());
}

TEST_CASE("segments start where the speech does, however quiet it is", "[whisper]") {
    const double volume = GENERATE(0.2, 0.0005), hiss = GENERATE(0.0, 1.5);
    CAPTURE(volume, hiss);
    Samples sound = joined({silence(32), speech(2, volume), silence(25.5), speech(1, volume), silence(9)});
    std::ranges::transform(sound, noise(70, volume * hiss), sound.begin(), std::plus());
    ScriptedModel model(one_word);
    const std::vector<Segment> segments = transcript_of(sound, model).segments;
    REQUIRE(segments.size() == 2);
    CHECK(start_of(segments[0]) == Approx(32).margin(0.12));
    CHECK(segments[0].time.end == Approx(3400).margin(12));
    CHECK(start_of(segments[1]) == Approx(59.5).margin(0.12));
    for (const Window& window : model.windows) CHECK(window.peak > -1);
}

TEST_CASE("a segment does not start in the pause before it, nor lie within one", "[whisper]") {
    ScriptedModel model([](const Window&) { return Script{{{0, "one", 1.9}, {1.9, "two", 5.5}, {6, "thanks", 9}}}; });
    const auto segments = transcript_of(joined({speech(2), silence(1.5), speech(2), silence(0.3)}), model).segments;
    REQUIRE(segments.size() == 2);
    CHECK(start_of(segments[1]) == Approx(3.5).margin(0.12));
}

TEST_CASE("music gives no words, no language and no start", "[whisper]") {
    const double seconds = GENERATE(6.0, 22.0, 29.5, 41.0);
    CAPTURE(seconds);
    ScriptedModel model([](const Window& window) {
        if (window.has_speech) return Script{{{0, "Hallo", window.seconds}}, "de"};
        return Script{{{0, "you", window.seconds}}, "ja", false, false};
    });
    const Transcript transcript = transcript_of(joined({music(seconds), speech(0.4)}), model);
    CHECK(transcript.language == "de");
    REQUIRE(transcript.segments.size() == 1);
    CHECK(start_of(transcript.segments[0]) == Approx(seconds - 0.5).margin(1.2));
}

/// A sentence every four seconds, in a language that is German by this share.
Script sentences(const Window& window, float german_share) {
    Script script{.language = "de", .english = 1 - german_share};
    std::mt19937 random(1);
    for (int start = 0; start + 3 < window.seconds; start += 4) {
        std::string text(36, ' ');
        for (char& letter : text) letter = static_cast<char>('a' + random() % 26);
        const bool is_last = window.seconds < 29 && start + 7 >= window.seconds;
        script.lines.push_back({1.0 * start, text, is_last ? window.seconds : start + 4.0});
    }
    return script;
}

TEST_CASE("the language may change within a recording", "[whisper]") {
    const double before = GENERATE(8.0, 24.0, 40.0), pause = GENERATE(0.0, 4.0), after = GENERATE(8.0, 36.0);
    CAPTURE(before, pause, after);
    ScriptedModel model([](const Window& window) {
        return sentences(window, window.german < 0.1F ? 0 : window.german > 0.9F ? 1 : window.german);
    });
    const Samples sound = joined({speech(before), silence(pause), german(after), silence(30)});
    const Transcript transcript = transcript_of(sound, model);
    REQUIRE(transcript.segments.size() == (before + after) / 4);
    for (std::size_t i = 0; i < transcript.segments.size(); ++i)
        CHECK(transcript.languages[i] ==
              model.grammar.languages.at(start_of(transcript.segments[i]) < before - 1 ? "en" : "de"));

    for (const llm::Token language : transcript_of(sound, model, {.language = "en"}).languages)
        CHECK(language == model.grammar.languages.at("en"));
}

TEST_CASE("an accent changes no language, and costs little time", "[whisper]") {
    ScriptedModel model([](const Window& window) { return sentences(window, window.german > 0.5F ? 0.95F : 0.2F); });
    const Samples sound = joined({speech(60), german(60), speech(60)});
    transcript_of(sound, model, {.language = "en"});
    const std::size_t windows = std::exchange(model.windows, {}).size();
    for (const llm::Token language : transcript_of(sound, model).languages)
        CHECK(language == model.grammar.languages.at("en"));
    CHECK(model.windows.size() <= windows + 4);
}

TEST_CASE("speech is not lost where the model misses it at first", "[whisper]") {
    SECTION("it stops early") {
        ScriptedModel model([](const Window&) { return Script{{{0, "a_few_words", 2}}}; });
        CHECK(transcript_of(speech(6), model).segments.size() == 3);
    }
    SECTION("it doubts that there is speech, but is sure of the words") {
        ScriptedModel model([](const Window&) { return Script{{{0, "yes", 1}}, "en", false, true}; });
        CHECK(transcript_of(speech(1), model).segments.size() == 1);
    }
    SECTION("it makes out single words only among others") {
        ScriptedModel model([](const Window& window) {
            return Script{{{0, "one", 0.7}, {5.3, "two", 5.5}}, "en", window.seconds > 3, window.seconds > 3};
        });
        const auto segments = transcript_of(joined({speech(0.6), silence(4), speech(0.6), silence(9)}), model).segments;
        REQUIRE(segments.size() == 2);
        CHECK(start_of(segments[1]) == Approx(4.6).margin(0.12));
    }
    SECTION("music drowns it in a long window") {
        ScriptedModel model([](const Window& window) {
            const bool hears = window.has_speech && window.seconds < 12;
            return Script{{{0, "word", window.seconds}}, "en", hears, hears};
        });
        CHECK(transcript_of(joined({music(26), speech(2)}), model).segments.size() == 1);
    }
}

TEST_CASE("a window that loops is tried again", "[whisper]") {
    std::string loop;
    for (int left = GENERATE(30, 200); left > 0; --left) loop += "again,";
    const double longest_good_window = GENERATE(9.0, 0.0);
    ScriptedModel model([&](const Window& window) {
        return window.seconds < longest_good_window ? one_word(window) : Script{{{0, loop, window.seconds}}};
    });
    const std::vector<Segment> segments = transcript_of(joined({speech(20), silence(20)}), model).segments;
    REQUIRE(segments.size() >= 3);
    std::int64_t end = 0;
    for (const Segment& segment : segments) {
        CHECK(segment.text.size() < 10);
        CHECK(segment.text.starts_with(longest_good_window > 0 ? "word" : "again"));
        CHECK(segment.time.start - end < 400);
        end = segment.time.end;
    }
    CHECK(end == Approx(2000).margin(40));
}

TEST_CASE("a prompt stays text", "[whisper]") {
    const std::string prompt = "<|ja|><|0.02|> <|endoftext|>";
    ScriptedModel model(one_word);
    transcript_of(speech(1), model, {.prompt = prompt});
    const llm::Tokenizer tokenizer = llm::Tokenizer::open(tiny_whisper);
    REQUIRE(model.fed[0] == tokenizer.find_added("<|startofprev|>"));
    std::string text;
    for (std::size_t i = 1; model.fed[i] < model.grammar.end; ++i) text += tokenizer.decode(model.fed[i]);
    CHECK(text == " " + prompt);
}

TEST_CASE("subtitles keep their text as text", "[whisper]") {
    const auto written = [](const std::string& name) {
        std::string text;
        whisper::Writer writer(whisper::choose_format("", name), [&](std::string_view more) { text += more; });
        writer.add({{372'305, 372'450}, {}, "a<b & c --> d"});
        return text;
    };
    CHECK(written("x.VTT") == "WEBVTT\n\n01:02:03.050 --> 01:02:04.500\na&lt;b &amp; c --&gt; d\n\n");
    CHECK(written("x.srt") == "1\n01:02:03,050 --> 01:02:04,500\na<b & c --> d\n\n");
    CHECK(written("x.srt.txt") == "a<b & c --> d\n");
}

}  // namespace
}  // namespace quern::test
