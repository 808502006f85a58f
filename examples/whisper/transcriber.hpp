#pragma once

#include "whisper/activity.hpp"
#include "whisper/language_tracker.hpp"
#include "whisper/task.hpp"
#include "whisper/window_decoder.hpp"

namespace quern::whisper {

struct Segment {
    Stretch time;
    /// Without timestamps and other control tokens.
    std::vector<Token> words;
    /// One line of UTF-8, which is not blank.
    std::string text;
};

/// Turns a recording into segments, one window after another. A window holds only what may be speech, and starts where
/// the last whole segment ended.
class Transcriber {
public:
    Transcriber(Listener& model, const Grammar& grammar, const llm::Tokenizer& tokenizer,
                const Spectrogram& spectrogram, Task task);

    bool is_done() const { return !window_from(position_); }
    /// The next window's.
    std::vector<Segment> next_segments();

    /// The one that was given, or that the first windows voted for. Empty if there is nothing to detect it from.
    const std::string& language() const { return task_.language; }
    /// In frames.
    std::int64_t position() const { return position_; }

private:
    using Draft = WindowDecoder::Draft;

    std::optional<Stretch> window_from(std::int64_t frame) const;
    std::string detect_language();
    std::vector<Token> opening() const;
    /// None if the window has no speech. It is narrowed until its transcript can be trusted.
    std::optional<Draft> transcribe(Stretch& window);
    bool loops(const Draft& draft) const;
    std::optional<Stretch> speech_within(Stretch window);
    std::int64_t start_of_speech(const Segment& segment);
    Segment segment_of(std::span<const Token> tokens, Stretch time) const;
    /// Also moves on to where the next window should start.
    std::vector<Segment> cut_into_segments(std::span<const Token> tokens, Stretch window);
    /// Leaves the segments after a change of language to the next window.
    void stop_at_change(std::vector<Segment>& segments, Stretch window);

    const Grammar& grammar_;
    const llm::Tokenizer& tokenizer_;
    const Spectrogram& spectrogram_;
    Task task_;
    Activity activity_;
    WindowDecoder decoder_;
    /// None if the language is given.
    std::optional<LanguageTracker> tracker_;
    std::int64_t longest_window_, position_ = 0, end_of_last_segment_ = 0;
};

}  // namespace quern::whisper
