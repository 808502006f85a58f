#pragma once

#include <functional>

#include "whisper/transcriber.hpp"

namespace quern::whisper {

enum class Format : std::uint8_t { text, srt, vtt, json };
/// The one of that name or, without a name, the one that the file's ending names. Throws a UsageError for an unknown
/// name.
Format choose_format(const std::string& name, const std::filesystem::path& file);

/// Writes a transcript as its segments arrive.
class Writer {
public:
    using Sink = std::function<void(std::string_view)>;
    Writer(Format format, Sink sink);

    void add(const Segment& segment);
    void finish(const std::string& language);
    std::int64_t count() const { return count_; }

private:
    Format format_;
    Sink sink_;
    std::int64_t count_ = 0;
};

}  // namespace quern::whisper
