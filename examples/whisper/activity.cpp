#include "whisper/activity.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace quern::whisper {
namespace {

// Times are in frames, of 10 ms.
constexpr std::int64_t smoothing = 15;
/// No sound of speech is held for this long.
constexpr std::int64_t steady_time = 150;
/// A click is shorter.
constexpr std::int64_t shortest_syllable = 6;
/// Hissed sounds lie above the bands that are watched, so a phrase reaches a little further than it is seen.
constexpr std::int64_t phrase_margin = 8;
constexpr std::int64_t shortest_pause = 10, long_pause = 200, passage_margin = 40, most_delay = 100;
/// Single words are hard to tell from noises, and are heard together across pauses of up to this.
constexpr std::int64_t longest_word = 120, pause_between_words = 800;

/// Ranges of mel bands, in twentieths, which cover 150 Hz to 3.7 kHz. Below is rumble; above, a codec may leave holes.
constexpr std::array<std::array<std::int64_t, 2>, 4> voice_ranges{{{1, 5}, {3, 7}, {5, 9}, {9, 15}}};
/// Smoothed, steady noise rises by up to 3.5 dB, and speech that is no louder than such noise by 5 dB or more.
constexpr float least_smooth_rise = 2.8F, least_rise = 2;

using Curve = std::vector<float>;

Curve power_in(std::span<const float> levels, std::int64_t bands, std::array<std::int64_t, 2> range, float floor) {
    const std::int64_t first = bands * range[0] / 20, count = std::max<std::int64_t>(bands * range[1] / 20 - first, 1);
    Curve power;
    for (std::int64_t at = first; at < std::ssize(levels); at += bands) {
        float sum = 0;
        for (const float level : levels.subspan(at, count)) sum += std::pow(10.F, level);
        power.push_back(sum / static_cast<float>(count) + floor);
    }
    return power;
}

/// Reduces the `width` values around each. Near the ends, it takes the first or last so many.
template <class Reduce>
Curve slide(const Curve& curve, std::int64_t width, Reduce reduce) {
    width = std::min(width, std::ssize(curve));
    Curve result;
    for (std::int64_t at = 0; at < std::ssize(curve); ++at)
        result.push_back(reduce(
            std::span(curve).subspan(std::clamp<std::int64_t>(at - width / 2, 0, std::ssize(curve) - width), width)));
    return result;
}

/// What is left when every peak narrower than `steady_time` is cut off. Steps and fades stay, so they are no rise.
Curve background_of(const Curve& power) {
    const Curve valleys = slide(power, steady_time + 1, [](auto values) { return std::ranges::min(values); });
    return slide(valleys, steady_time + 1, [](auto values) { return std::ranges::max(values); });
}

std::vector<bool> find_rises(const Spectrogram& spectrogram, Stretch stretch) {
    // The rounding of 16-bit samples is no sound. A recording that is hardly louder must have finer ones.
    const float floor = std::pow(10.F, std::min(-9.F, spectrogram.peak() - 5));
    const std::vector<float> levels = spectrogram.read(stretch);
    std::vector<bool> rises(stretch.size());
    for (const auto& range : voice_ranges) {
        const Curve power = power_in(levels, spectrogram.bands(), range, floor);
        const Curve smooth = slide(power, smoothing, [](auto values) {
            return std::reduce(values.begin(), values.end()) / static_cast<float>(values.size());
        });
        const Curve background = background_of(smooth);
        for (std::size_t at = 0; at < rises.size(); ++at)
            if (smooth[at] > least_smooth_rise * background[at] && power[at] > least_rise * background[at])
                rises[at] = true;
    }
    return rises;
}

std::vector<Stretch> join_into_passages(std::span<const Stretch> phrases) {
    std::vector<Stretch> utterances, passages;
    for (const Stretch& phrase : phrases) {
        if (utterances.empty() || phrase.start >= utterances.back().end + long_pause) utterances.push_back(phrase);
        utterances.back().end = phrase.end;
    }
    bool follows_word = false;
    for (const Stretch& utterance : utterances) {
        const bool is_word = utterance.size() <= longest_word;
        if (!is_word || !follows_word || utterance.start >= passages.back().end + pause_between_words)
            passages.push_back(utterance);
        passages.back().end = utterance.end;
        follows_word = is_word;
    }
    return passages;
}

}  // namespace

Activity::Activity(const Spectrogram& spectrogram) {
    constexpr std::int64_t piece = 6000, context = 2 * steady_time + smoothing;
    const std::int64_t length = spectrogram.length();
    std::int64_t run = 0;
    for (std::int64_t start = 0; start < length; start += piece) {
        const Stretch seen{std::max<std::int64_t>(start - context, 0), std::min(start + piece + context, length)};
        const std::vector<bool> rises = find_rises(spectrogram, seen);
        for (std::int64_t frame = start; frame < std::min(start + piece, length); ++frame) {
            run = rises[frame - seen.start] ? run + 1 : 0;
            if (run < shortest_syllable) continue;
            const Stretch phrase{std::max<std::int64_t>(frame + 1 - run - phrase_margin, 0),
                                 std::min(frame + 1 + phrase_margin, length)};
            if (phrases_.empty() || phrase.start >= phrases_.back().end + shortest_pause) phrases_.push_back(phrase);
            phrases_.back().end = phrase.end;
        }
    }
    passages_ = join_into_passages(phrases_);
}

std::span<const Stretch> Activity::phrases_from(std::int64_t frame) const {
    return {std::ranges::upper_bound(phrases_, frame, {}, &Stretch::end), phrases_.end()};
}

std::optional<Stretch> Activity::passage_from(std::int64_t frame, std::int64_t longest) const {
    std::span phrases = phrases_from(frame);
    // The last moment of a phrase has been heard with the rest of it.
    if (!phrases.empty() && phrases[0].start < frame && phrases[0].end <= frame + time_error)
        phrases = phrases.subspan(1);
    if (phrases.empty()) return {};

    const std::int64_t start = std::max(frame, phrases[0].start - passage_margin);
    const std::int64_t end = std::ranges::upper_bound(passages_, phrases[0].start, {}, &Stretch::end)->end;
    return Stretch{start, std::min(end + passage_margin, start + longest)};
}

std::int64_t Activity::count_in(Stretch stretch) const {
    std::int64_t count = 0;
    for (const Stretch& phrase : phrases_from(stretch.start)) {
        if (phrase.start >= stretch.end) break;
        count += std::max<std::int64_t>(std::min(phrase.end, stretch.end) - std::max(phrase.start, stretch.start), 0);
    }
    return count;
}

std::optional<Stretch> Activity::fit(Stretch segment, std::int64_t earliest) const {
    // Whisper may be late, so a phrase that has just begun and is no other segment's is this one's.
    const auto own =
        std::ranges::lower_bound(phrases_, std::max(earliest, segment.start - most_delay), {}, &Stretch::start);
    segment.start = std::max(own == phrases_.end() ? segment.start : std::min(own->start, segment.start), earliest);

    std::span phrases = phrases_from(segment.start);
    phrases = {phrases.begin(), std::ranges::lower_bound(phrases, segment.end, {}, &Stretch::start)};
    // A mere touch of a neighbour's phrase is not the segment's sound.
    if (phrases.size() > 1 && phrases[0].start < earliest && phrases[0].end <= segment.start + time_error)
        phrases = phrases.subspan(1);
    if (phrases.empty()) return {};
    const Stretch fitted{std::max(segment.start, phrases[0].start), std::min(segment.end, phrases.back().end)};
    return fitted.size() > 0 ? std::optional(fitted) : std::nullopt;
}

}  // namespace quern::whisper
