// The samples that files give, as people really save them.
#include "whisper/audio/audio.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tests/examples/whisper/recordings.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/loopback_server.hpp"

namespace quern::test {
namespace {

struct Heard {
    Samples samples;
    std::string warnings;

    double seconds() const { return static_cast<double>(samples.size()) / whisper::sample_rate; }
};

Heard hear_path(const std::string& path) {
    whisper::Audio audio(path);
    Heard heard;
    while (audio.fill(heard.samples, heard.samples.size() + 5000)) continue;
    for (const std::string& warning : audio.warnings()) heard.warnings += warning;
    return heard;
}

Heard hear(const std::string& file) {
    const ScratchFolder folder;
    folder.write("sound", file);
    return hear_path(folder / "sound");
}

double energy_of(std::span<const float> samples) {
    return std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0);
}

/// For lossy files, whose codecs also add a few frames.
void check_holds(const Heard& heard, const Samples& original) {
    CHECK(heard.seconds() == Approx(static_cast<double>(original.size()) / whisper::sample_rate).margin(0.3));
    CHECK(energy_of(heard.samples) == Approx(energy_of(original)).epsilon(0.25));
    CHECK(heard.warnings == "");
}

std::string with(std::string file, std::size_t offset, const std::string& bytes) {
    return file.replace(offset, bytes.size(), bytes);
}

std::string junk(std::size_t count) {
    std::mt19937 random(1);
    std::string bytes;
    while (bytes.size() < count) bytes += static_cast<char>(random());
    return bytes;
}

const std::string id3v1_tag = "TAG" + std::string(125, 'x');
const std::string id3v2_tag =
    "ID3" + packed<char, char, char, char, char, char, char>(3, 0, 0, 0, 4, 0, 0) + junk(65536);
const std::string ape_tag = junk(9000) + "APETAGEX" + u32(2000) + u32(9032) + std::string(16, 0);
const std::string video = "-f lavfi -i color=s=32x32:r=5:d=4 ";

TEST_CASE("every ordinary kind of recording is read whole", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string options =
        GENERATE(as<std::string>(), "-q:a 2 -f mp3 -", "-ar 44100 -ac 2 a.mp3", "-ar 48000 a.flac", "-f flac -",
                 "a.ogg", "a.opus", "-f webm -", "memo.m4a", "-c:a alac a.m4a", "-movflags empty_moov -f mp4 -",
                 "-f adts -", "a.wma", "-f au -", "-ar 32000 a.ac3", "-c:a pcm_u8 a.wav", "-c:a adpcm_ms -f wav -",
                 "-c:a pcm_f64le -ar 96000 a.wav", "a.wv", video + "-c:v mpeg4 a.mp4", video + "-c:v mpeg4 a.mkv",
                 video + "-c:v mpeg4 a.avi", video + "-r 25 a.ts", video + "-c:a aac a.flv");
    CAPTURE(options);
    Heard heard = hear(converted(wav_of(chirps(4)), options));
    // FFmpeg makes stereo of mono at half the power.
    if (options.find("-ac 2") != std::string::npos)
        for (float& sample : heard.samples) sample *= std::numbers::sqrt2_v<float>;
    check_holds(heard, chirps(4));
}

TEST_CASE("a WAV file is read to the end of its data, whatever its header says", "[whisper][audio]") {
    const std::string wav = wav_of(chirps(2)), list = "LIST" + u32(4004) + "INFO" + junk(4000);
    const Samples whole = hear(wav).samples;
    REQUIRE(whole.size() == 32000);
    const std::uint32_t length = GENERATE(0U, 1000U, 1001U, 64000U, 900'000U, 0x7FFFF000U, 0xFFFFFFFFU);
    CAPTURE(length);
    for (const std::string& tags : {std::string(), list, id3v1_tag, id3v2_tag, list + ape_tag + id3v1_tag}) {
        CAPTURE(tags.size());
        const Heard heard = hear(with(with(wav, 4, u32(length)), 40, u32(length)) + tags);
        CHECK((heard.samples == whole));
        CHECK(heard.warnings.empty() == (length != 900'000));
    }
}

TEST_CASE("the lengths of WAV's kin are not believed either", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    struct Kind {
        std::string options, before_length;
        std::size_t gap, width;
    };
    const Kind kind =
        GENERATE(Kind{"-f aiff", "SSND", 0, 4}, Kind{"-f caf", "data", 0, 8}, Kind{"-f w64", "data", 12, 8},
                 Kind{"-rf64 always -f wav", "ds64", 12, 8}, Kind{"-f au", ".snd", 4, 4});
    CAPTURE(kind.options);
    const std::string wav = wav_of(chirps(2)), file = converted(wav, kind.options + " out");
    const Samples whole = hear(wav).samples;
    CHECK((hear(file).samples == whole));
    CHECK((hear(converted(wav, kind.options + " -")).samples == whole));
    const std::size_t length_at = file.find(kind.before_length) + 4 + kind.gap;
    const std::string zeros(kind.width, 0);
    for (const std::string& length : {zeros, with(zeros, 0, "@"), with(zeros, kind.width - 1, "@")})
        CHECK((hear(with(file, length_at, length)).samples == whole));
}

TEST_CASE("a compressed stream is read past the length that it states", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string wav = wav_of(chirps(4)), mp3 = converted(wav, "-q:a 2 a.mp3"), flac = converted(wav, "a.flac");
    check_holds(hear(with(mp3, mp3.find("Xing") + 8, std::string("\0\0\0\x09", 4))), chirps(4));
    check_holds(hear(with(flac, 22, std::string("\0\0\x09\0", 4))), chirps(4));
}

TEST_CASE("an MP3 file that breaks off within a frame, before its stated end, is an error", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    constexpr std::size_t frame_bytes = 288;
    const std::string mp3 = converted(wav_of(chirps(4)), "-b:a 64k a.mp3");
    const std::size_t whole_frames = mp3.size() - 55 * frame_bytes;
    for (const std::size_t more : {1, 100, 287})
        CHECK_ERROR(FileError, "cut short at 2.", hear(mp3.substr(0, whole_frames + more)));

    // Nothing tells this from a header that is wrong.
    const Heard half = hear(mp3.substr(0, whole_frames));
    CHECK(half.seconds() == Approx(2).margin(0.1));
    CHECK_THAT(half.warnings, ContainsSubstring("may have been cut short"));
}

TEST_CASE("the pauses that a phone leaves out of AMR speech are silence", "[whisper][audio]") {
    const auto frame = [](int type, std::size_t bytes) { return static_cast<char>(type << 3 | 4) + junk(bytes); };
    const bool is_wide = GENERATE(false, true);
    const std::string speech = frame(0, is_wide ? 17 : 12), noise = frame(is_wide ? 9 : 8, 5), empty = frame(15, 0);
    std::string file = is_wide ? "#!AMR-WB\n" : "#!AMR\n";
    for (int i = 0; i < 200; ++i) file += i % 100 < 25 ? speech : i % 8 == 1 ? noise : empty;
    const Heard heard = hear(file);
    REQUIRE(heard.seconds() == Approx(4).margin(0.01));
    CHECK(heard.warnings == "");
    CHECK(energy_of(std::span(heard.samples).subspan(9000, 22000)) == 0);
    CHECK(energy_of(std::span(heard.samples).subspan(32000, 8000)) > 0);
}

TEST_CASE("tags and padding are not sound", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string options = GENERATE("a.mp3", "a.flac", "a.aac", "a.ogg", "a.m4a");
    CAPTURE(options);
    const std::string file = converted(wav_of(chirps(2)), options);
    const Samples whole = hear(file).samples;
    for (const std::string& tagged : {id3v2_tag + file, file + id3v1_tag, file + ape_tag + id3v1_tag}) {
        CAPTURE(tagged.size() - file.size());
        CHECK((hear(tagged).samples == whole));
    }
    check_holds(hear(file + std::string(20000, 0)), chirps(2));
}

TEST_CASE("joined recordings may differ in rate and channels", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string options = GENERATE("a.mp3", "-id3v2_version 0 -f mp3 -", "a.aac", "a.ogg", "a.opus", "a.wav",
                                         "a.flac", "a.m4a", "a.ts", "a.webm");
    CAPTURE(options);
    const std::string wav = wav_of(chirps(2));
    const std::string stereo = converted(wav, "-af 'pan=stereo|c0=c0|c1=c0' -ar 48000 " + options);
    check_holds(hear(converted(wav, options) + stereo), joined({chirps(2), chirps(2)}));
}

TEST_CASE("channels are averaged, unless they cancel each other", "[whisper][audio]") {
    const Samples mono = hear(wav_of(chirps(2))).samples;
    const float right = GENERATE(1.F, 0.F, -1.F, -0.9F);
    Samples stereo;
    for (const float sample : mono) stereo.insert(stereo.end(), {sample, right * sample});
    const double gain = right < 0 ? 1 : (1 + right) / 2;
    CHECK(energy_of(hear(wav_of(stereo, 16000, 2)).samples) == Approx(gain * gain * energy_of(mono)));
}

TEST_CASE("a video's sound keeps its place in time", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string wav = wav_of(chirps(2)), late = "-af 'asetpts=PTS+(1+2*gte(T\\,1))/TB' ";
    const Heard heard = hear(converted(wav, video + late + "-c:v mpeg4 -c:a pcm_s16le a.mkv"));
    check_holds(heard, joined({Samples(3 * 16000), chirps(2)}));
    CHECK(energy_of(std::span(heard.samples).first(15900)) == 0);
    CHECK(energy_of(std::span(heard.samples).subspan(35000, 28000)) == 0);

    CHECK_THAT(hear(converted(wav, "-map 0 -map 0 a.mkv")).warnings, ContainsSubstring("2 sound tracks"));
    CHECK_ERROR(FileError, "no sound track", hear(converted(wav, video + "-an -c:v mpeg4 a.mp4")));
    CHECK_ERROR(FileError, "gaps", hear(converted(wav, "-af 'asetpts=PTS+99999*gte(T\\,1)/TB' -c:a pcm_s16le a.mkv")));
}

TEST_CASE("a recording that cannot be read to its end is an error", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string options = GENERATE("a.flac", "a.ogg", "a.opus", "a.webm", "a.m4a", "-movflags faststart a.m4a",
                                         "-movflags empty_moov a.mp4", "a.mp3", "a.aac", "-b:a 64k a.ts");
    CAPTURE(options);
    const std::string file = converted(wav_of(chirps(12)), options);
    const std::size_t half = file.size() / 2, fifth = file.size() / 5;
    CHECK_THROWS_AS(hear(with(file, half, junk(fifth))), FileError);
    CHECK_THROWS_AS(hear(with(file, half, std::string(fifth, 0))), FileError);

    // A broadcast may be joined and left at any byte.
    if (options.ends_with(".mp3") || options.ends_with(".aac") || options.ends_with(".ts"))
        CHECK(hear(file.substr(fifth, half)).seconds() == Approx(6).margin(1));
    else
        CHECK_THROWS_AS(hear(file.substr(0, half)), FileError);
}

TEST_CASE("one bad frame in an MP3 file is only a warning", "[whisper][audio]") {
    if (!has_ffmpeg()) SKIP("it needs the program ffmpeg");
    const std::string mp3 = converted(wav_of(chirps(4)), "-ar 44100 -b:a 64k a.mp3");
    const Heard heard = hear(with(mp3, mp3.size() / 2, std::string(220, 'x')));
    CHECK(heard.seconds() == Approx(4).margin(0.1));
    CHECK_THAT(heard.warnings, ContainsSubstring("damaged"));
}

TEST_CASE("only the named file is opened", "[whisper][audio]") {
    const std::string wav = wav_of(chirps(0.5));
    LoopbackServer server([&](const auto&) { return LoopbackServer::Reply{.body = wav}; });
    const ScratchFolder folder;
    folder.write("a.wav", wav);
    const std::string path = folder / "a.wav", url = server.url() + "/a.wav";
    for (const std::string& name : {url, "file:" + path, "concat:" + path + "|" + path, std::string("pipe:0")})
        CHECK_ERROR(FileError, "there is no such file", hear_path(name));

    for (const std::string& target : {std::string("a.wav"), path, url}) {
        for (const auto& [name, text] :
             {std::pair{"list.ffconcat", "ffconcat version 1.0\nfile '" + target + "'\n"},
              {"list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + target + "\n#EXT-X-ENDLIST\n"},
              {"list.mpd", R"(<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period><AdaptationSet )"
                           R"(contentType="audio"><Representation id="0"><BaseURL>)" +
                               target + "</BaseURL></Representation></AdaptationSet></Period></MPD>"}}) {
            folder.write(name, text);
            CHECK_THROWS_AS(hear_path(folder / name), FileError);
        }
    }
    CHECK(server.take_requests().empty());

    folder.write("http:take 1 %d.mp4", wav);
    CHECK(hear_path(folder / "http:take 1 %d.mp4").seconds() == 0.5);
}

TEST_CASE("what is not a recording is named as such", "[whisper][audio]") {
    const ScratchFolder folder;
    CHECK_ERROR(FileError, "directory", hear_path(folder.path()));
    CHECK_ERROR(FileError, "it is empty", hear(""));
    CHECK_ERROR(FileError, "not a sound or video file", hear("<html></html>"));
    CHECK_ERROR(FileError, "rate of 50 Hz cannot be converted", hear(wav_of(Samples(50), 50)));
    CHECK_ERROR(FileError, "more than 64 channels", hear(wav_of(Samples(6500), 16000, 65)));

    const std::string floats = with(with(wav_of(Samples(64)), 20, "\3"), 32, u32(32 << 16 | 4));
    CHECK(hear(floats).samples.size() == 32);
    CHECK_ERROR(FileError, "NaN or infinite", hear(with(floats, 48, packed(std::numeric_limits<float>::infinity()))));
    CHECK(hear(wav_of({})).samples.empty());
}

}  // namespace
}  // namespace quern::test
