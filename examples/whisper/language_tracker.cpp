#include "whisper/language_tracker.hpp"

#include <algorithm>
#include <utility>

namespace quern::whisper {
namespace {

/// Of less, the model is often sure and wrong.
constexpr std::int64_t telling_speech = 3 * frames_per_second;
constexpr double sure_share = 0.9, ruled_out_share = 0.01;

}  // namespace

double LanguageTracker::share_of(const std::string& language, Stretch stretch) {
    const auto& languages = decoder_.hear(stretch).languages;
    double total = 0;
    for (const auto& entry : languages) total += entry.second;
    return total > 0 ? languages.at(language) / total : 0;
}

std::optional<std::string> LanguageTracker::other_language(Stretch stretch) {
    if (activity_.count_in(stretch) < telling_speech) return {};
    const WindowDecoder::Impression& impression = decoder_.hear(stretch);
    if (!impression.suggests_speech || share_of(language_, stretch) > ruled_out_share) return {};
    std::string leader =
        std::ranges::max_element(impression.languages, {}, [](const auto& entry) { return entry.second; })->first;
    if (share_of(leader, stretch) < sure_share) return {};
    return leader;
}

std::vector<Stretch> LanguageTracker::parts_of(std::span<const Stretch> segments) const {
    std::vector<Stretch> parts;
    for (const Stretch& segment : segments) {
        const bool is_enough_left = activity_.count_in({segment.start, segments.back().end}) >= telling_speech;
        if (parts.empty() || (is_enough_left && activity_.count_in(parts.back()) >= telling_speech))
            parts.push_back(segment);
        parts.back().end = segment.end;
    }
    return parts;
}

void LanguageTracker::change_to(std::string language) {
    language_ = std::move(language);
    // The next window may still start with some of the old one.
    telling_doubt_ = 0;
}

void LanguageTracker::enter(Stretch window) {
    start_is_known_ = std::exchange(next_start_is_known_, false);
    if (start_is_known_) return;
    if (const auto other = other_language(window)) change_to(*other);
}

std::optional<std::int64_t> LanguageTracker::find_change(Stretch window, std::span<const Stretch> segments,
                                                         std::optional<Stretch> next_window) {
    std::optional<std::string> other;
    // Two languages in a window leave the model in doubt. So does an accent, which must not slow every window down.
    const double doubt = 1 - share_of(language_, window);
    if (doubt >= telling_doubt_ && activity_.count_in(window) >= 2 * telling_speech) {
        const std::vector<Stretch> parts = parts_of(segments);
        if (const auto first = start_is_known_ ? std::nullopt : other_language(parts.front())) {
            change_to(*first);
            next_start_is_known_ = true;
            return window.start;
        }
        if (parts.size() > 1) other = other_language(parts.back());
        telling_doubt_ = std::max(least_doubt, 2 * doubt);
    }
    if (!other && next_window) other = other_language(*next_window);
    if (!other) return {};

    std::optional<std::int64_t> change;
    for (std::size_t i = segments.size() - 1; segments[i].start > window.start && i > 0; --i) {
        if (activity_.count_in(segments[i]) < time_error) continue;
        // Between two languages, even a short segment can be judged.
        if (share_of(*other, segments[i]) <= share_of(language_, segments[i])) break;
        change = segments[i].start;
    }
    change_to(*other);
    next_start_is_known_ = change.has_value();
    return change;
}

}  // namespace quern::whisper
