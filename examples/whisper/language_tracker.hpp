#pragma once

#include "whisper/activity.hpp"
#include "whisper/window_decoder.hpp"

namespace quern::whisper {

/// Follows the language through a recording. It goes by how the model hears each window, which decoding needs anyway,
/// and has parts of a window heard again only when there is a sign of a change.
class LanguageTracker {
public:
    LanguageTracker(WindowDecoder& decoder, const Activity& activity, std::string language)
        : decoder_(decoder), activity_(activity), language_(std::move(language)) {}

    const std::string& language() const { return language_; }

    /// Call this before a window is decoded.
    void enter(Stretch window);
    /// Call this afterwards, with the times of its segments. If the language changes within them, the result is the
    /// frame from which they must be decoded again.
    std::optional<std::int64_t> find_change(Stretch window, std::span<const Stretch> segments,
                                            std::optional<Stretch> next_window);

private:
    static constexpr double least_doubt = 0.05;

    /// The probability of a language, given that there is speech.
    double share_of(const std::string& language, Stretch stretch);
    /// One that the model is sure of, while it rules the present one out.
    std::optional<std::string> other_language(Stretch stretch);
    /// Joins segments until each part has enough speech to be judged.
    std::vector<Stretch> parts_of(std::span<const Stretch> segments) const;
    void change_to(std::string language);

    WindowDecoder& decoder_;
    const Activity& activity_;
    std::string language_;
    /// A window whose language is in this much doubt has its ends heard again.
    double telling_doubt_ = least_doubt;
    /// Whether the start of the next window, and of this one, has been judged on its own. That judgement then stands.
    bool next_start_is_known_ = false, start_is_known_ = false;
};

}  // namespace quern::whisper
