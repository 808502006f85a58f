#include "whisper/output.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/command_line.hpp"
#include "common/strings.hpp"

namespace quern::whisper {
namespace {

std::optional<Format> format_named(std::string_view name) {
    if (name == "text") return Format::text;
    if (name == "srt") return Format::srt;
    if (name == "vtt") return Format::vtt;
    if (name == "json") return Format::json;
    return {};
}

std::string cue_times(Stretch time, char decimal_sign) {
    const auto clock = [&](std::int64_t frames) {
        const std::int64_t seconds = frames / frames_per_second;
        return fmt::format("{:02}:{:02}:{:02}{}{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, decimal_sign,
                           frames % frames_per_second * 1000 / frames_per_second);
    };
    return fmt::format("{} --> {}", clock(time.start), clock(time.end));
}

/// In WebVTT, & and < start markup, and --> starts another cue.
std::string escaped_for_vtt(std::string_view text) {
    using programs::replaced;
    return replaced(replaced(replaced(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

double in_seconds(std::int64_t frames) { return static_cast<double>(frames) / frames_per_second; }

}  // namespace

Format choose_format(const std::string& name, const std::filesystem::path& file) {
    if (const std::optional<Format> format = format_named(name)) return *format;
    if (!name.empty())
        throw programs::UsageError(fmt::format("--format is '{}', but must be text, srt, vtt or json", name));
    const std::string ending = programs::lower_case(file.extension().string()).erase(0, 1);
    return format_named(ending).value_or(Format::text);
}

Writer::Writer(Format format, Sink sink) : format_(format), sink_(std::move(sink)) {
    if (format_ == Format::vtt) sink_("WEBVTT\n\n");
    if (format_ == Format::json) sink_("{\"segments\": [");
}

void Writer::add(const Segment& segment) {
    ++count_;
    switch (format_) {
        case Format::text:
            return sink_(fmt::format("{}\n", segment.text));
        case Format::srt:
            return sink_(fmt::format("{}\n{}\n{}\n\n", count_, cue_times(segment.time, ','), segment.text));
        case Format::vtt:
            return sink_(fmt::format("{}\n{}\n\n", cue_times(segment.time, '.'), escaped_for_vtt(segment.text)));
        case Format::json:
            const nlohmann::ordered_json entry{{"start", in_seconds(segment.time.start)},
                                               {"end", in_seconds(segment.time.end)},
                                               {"text", segment.text},
                                               {"tokens", segment.words}};
            return sink_(fmt::format("{}\n{}", count_ == 1 ? "" : ",", entry.dump()));
    }
}

void Writer::finish(const std::string& language) {
    if (format_ != Format::json) return;
    sink_(fmt::format("\n], \"language\": {}}}\n", language.empty() ? "null" : nlohmann::json(language).dump()));
}

}  // namespace quern::whisper
