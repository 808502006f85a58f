#include "whisper/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/command_line.hpp"
#include "common/trimming.hpp"
#include "common/utf8.hpp"

namespace quern::whisper {
namespace {

constexpr std::int64_t frames_per_second = sample_rate / hop;

std::string subtitle_time(std::int64_t frames) {
    const std::int64_t seconds = frames / frames_per_second;
    return fmt::format("{:02}:{:02}:{:02},{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                       frames % frames_per_second * 1000 / frames_per_second);
}

double in_seconds(std::int64_t frames) { return static_cast<double>(frames) / frames_per_second; }

}  // namespace

Format parse_format(const std::string& name) {
    if (name == "text") return Format::text;
    if (name == "srt") return Format::srt;
    if (name == "json") return Format::json;
    throw programs::UsageError(fmt::format("--format is '{}', but must be text, srt or json", name));
}

Writer::Writer(Format format, const llm::Tokenizer& tokenizer, Sink sink)
    : format_(format), tokenizer_(tokenizer), sink_(std::move(sink)) {
    if (format_ == Format::json) sink_("{\"segments\": [");
}

void Writer::add(const Segment& segment) {
    programs::Utf8Stream characters;
    std::string spoken;
    for (const Token token : segment.words) spoken += characters.push(tokenizer_.decode(token));
    spoken += characters.finish();
    // A segment is one line, and in SRT an empty line would end it.
    std::ranges::replace_if(spoken, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    const std::string_view text = programs::trim(spoken);
    if (text.empty()) return;

    ++count_;
    if (format_ == Format::text) sink_(fmt::format("{}\n", text));
    if (format_ == Format::srt)
        sink_(fmt::format("{}\n{} --> {}\n{}\n\n", count_, subtitle_time(segment.start), subtitle_time(segment.end),
                          text));
    if (format_ == Format::json) {
        const nlohmann::ordered_json entry{{"start", in_seconds(segment.start)},
                                           {"end", in_seconds(segment.end)},
                                           {"text", text},
                                           {"tokens", segment.words}};
        sink_(fmt::format("{}\n{}", count_ == 1 ? "" : ",", entry.dump()));
    }
}

void Writer::finish(const std::string& language) {
    if (format_ != Format::json) return;
    sink_(fmt::format("\n], \"language\": {}}}\n", language.empty() ? "null" : nlohmann::json(language).dump()));
}

}  // namespace quern::whisper
