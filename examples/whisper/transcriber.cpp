#include "whisper/transcriber.hpp"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "common/strings.hpp"
#include "models/text/unicode.hpp"

namespace quern::whisper {
namespace {

/// OpenAI's sign of a loop: a text's size over its compressed size.
constexpr double most_compression = 2.4;

double compression_of(std::string_view text) {
    std::vector<Bytef> packed(compressBound(text.size()));
    uLongf size = packed.size();
    if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK)
        throw std::bad_alloc();
    return static_cast<double>(text.size()) / static_cast<double>(size);
}

/// The middle of the quietest fifth of a second in the window's middle third.
std::int64_t pause_within(Stretch window, const Spectrogram& spectrogram) {
    const Stretch middle{window.start + window.size() / 3, window.end - window.size() / 3};
    const std::vector<float> levels = spectrogram.read(middle);
    const std::int64_t width = std::min<std::int64_t>(20, middle.size()), bands = spectrogram.bands();
    std::vector<float> sums;
    for (std::int64_t at = 0; at + width <= middle.size(); ++at)
        sums.push_back(std::reduce(levels.begin() + at * bands, levels.begin() + (at + width) * bands));
    return middle.start + (std::ranges::min_element(sums) - sums.begin()) + width / 2;
}

}  // namespace

Transcriber::Transcriber(Listener& model, const Grammar& grammar, const llm::Tokenizer& tokenizer,
                         const Spectrogram& spectrogram, Task task)
    : grammar_(grammar),
      tokenizer_(tokenizer),
      spectrogram_(spectrogram),
      task_(std::move(task)),
      activity_(spectrogram),
      decoder_(model, grammar, spectrogram),
      longest_window_(model.window()) {
    if (!task_.language.empty()) return;
    task_.language = detect_language();
    tracker_.emplace(decoder_, activity_, task_.language);
}

std::optional<Stretch> Transcriber::window_from(std::int64_t frame) const {
    std::optional<Stretch> window = activity_.passage_from(frame, longest_window_);
    // The silence that fills up a short recording belongs to its end.
    if (window && window->end >= spectrogram_.length())
        window->end = std::min(spectrogram_.frames(), window->start + longest_window_);
    return window;
}

/// Windows vote by how much speech they hold and how sure the model is, so a cough or a jingle counts for little.
std::string Transcriber::detect_language() {
    constexpr double enough_votes = 5 * frames_per_second;
    std::map<std::string, double> votes;
    std::string leader;
    for (auto window = window_from(0); window; window = window_from(window->end)) {
        const auto frames = static_cast<double>(activity_.count_in(*window));
        for (const auto& [code, probability] : decoder_.hear(*window).languages)
            votes[code] += frames * std::pow(probability, 4);
        leader = std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; })->first;
        if (votes[leader] >= enough_votes) break;
    }
    return leader;
}

std::vector<Token> Transcriber::opening() const {
    std::vector<Token> tokens = task_.prompt;
    tokens.push_back(grammar_.start);
    if (!grammar_.languages.empty()) {
        tokens.push_back(grammar_.languages.at(tracker_ ? tracker_->language() : task_.language));
        tokens.push_back(grammar_.tasks.at(task_.translate ? "translate" : "transcribe"));
    }
    return tokens;
}

bool Transcriber::loops(const Draft& draft) const {
    const auto timestamps = std::ranges::count_if(draft.tokens, [&](Token one) { return grammar_.is_timestamp(one); });
    // An unfinished text can be taken up again only after a whole segment.
    return (!draft.is_finished && timestamps < 2) ||
           compression_of(segment_of(draft.tokens, {}).text) > most_compression;
}

std::optional<Transcriber::Draft> Transcriber::transcribe(Stretch& window) {
    for (auto repeats = WindowDecoder::Repeats::allowed;;) {
        std::optional<Draft> draft = decoder_.decode(window, opening(), repeats);
        if (draft && (repeats == WindowDecoder::Repeats::banned || !loops(*draft))) return draft;

        const Stretch sound{window.start, std::min(window.end, spectrogram_.length())};
        if (!decoder_.hear(window).suggests_speech) {
            const std::optional<Stretch> speech = speech_within(sound);
            if (!speech) return {};
            window = *speech;
        } else if (sound.size() > std::max<std::int64_t>(longest_window_ / 6, 3)) {
            // This ends a loop and, unlike a random choice of words, keeps what someone really said many times.
            window.end = pause_within(sound, spectrogram_);
        } else {
            repeats = WindowDecoder::Repeats::banned;
        }
    }
}

/// The model judges a window as a whole, and so may miss a few words amid music.
std::optional<Stretch> Transcriber::speech_within(Stretch window) {
    const std::int64_t piece = longest_window_ / 4, step = piece * 4 / 5;
    if (window.size() <= piece || step == 0) return {};
    for (std::int64_t start = window.start; start + piece - step < window.end; start += step) {
        const Stretch part{start, std::min(start + piece, window.end)};
        if (!decoder_.hear(part).suggests_speech) continue;
        return start == window.start ? part : Stretch{start, window.end};
    }
    return {};
}

/// Whisper lets a segment start with any music or noise that comes before its words.
std::int64_t Transcriber::start_of_speech(const Segment& segment) {
    // In frames for each byte of text, of which ordinary speech takes about 7.
    constexpr std::int64_t fast_pace = 5, slow_pace = 12, precision = frames_per_second;
    const std::int64_t bytes = std::ssize(segment.text);
    if (segment.time.size() < slow_pace * bytes + precision) return segment.time.start;
    Stretch range{segment.time.start, segment.time.end - fast_pace * bytes};
    while (range.size() > 3 * precision / 2) {
        const std::int64_t middle = std::midpoint(range.start, range.end);
        // It takes a moment of speech for the model to notice it.
        (decoder_.hear({range.start, middle + precision / 2}).suggests_speech ? range.end : range.start) = middle;
    }
    return range.start;
}

Segment Transcriber::segment_of(std::span<const Token> tokens, Stretch time) const {
    Segment segment{time, {}, {}};
    std::ranges::copy_if(tokens, std::back_inserter(segment.words), [&](Token token) { return token < grammar_.end; });
    llm::Utf8Stream characters;
    std::string spoken;
    for (const Token token : segment.words) spoken += characters.push(tokenizer_.decode(token));
    spoken += characters.finish();
    // In subtitles, an empty line would end the segment.
    std::ranges::replace_if(spoken, [](unsigned char c) { return c < ' '; }, ' ');
    segment.text = programs::trim(spoken);
    return segment;
}

std::vector<Segment> Transcriber::cut_into_segments(std::span<const Token> tokens, Stretch window) {
    const auto is_timestamp = [&](std::size_t i) { return grammar_.is_timestamp(tokens[i]); };
    const auto time_at = [&](std::size_t i) {
        return std::min(window.start + grammar_.frame_of(tokens[i]), window.end);
    };

    // A timestamp after text ends a segment, and another starts the next. Text after the last one is heard again.
    std::vector<Segment> segments;
    std::size_t first = 0;
    for (std::size_t i = 1; i < tokens.size(); ++i) {
        if (!is_timestamp(i) || is_timestamp(i - 1) || i == first) continue;
        segments.push_back(segment_of(tokens.subspan(first, i - first), {time_at(first), time_at(i)}));
        first = i + 1;
    }
    if (segments.empty()) segments.push_back(segment_of(tokens, window));

    // By starting no further segment, the model says that no speech follows. It is also what it does on missing some.
    const Stretch rest{segments.back().time.end, window.end};
    const bool is_all_heard =
        first >= tokens.size() && activity_.count_in({rest.start + time_error, rest.end}) < time_error;
    position_ = is_all_heard ? rest.end : rest.start;
    return segments;
}

void Transcriber::stop_at_change(std::vector<Segment>& segments, Stretch window) {
    if (!tracker_) return;
    std::vector<Stretch> times(segments.size());
    std::ranges::transform(segments, times.begin(), &Segment::time);
    if (const auto change = tracker_->find_change(window, times, window_from(position_))) {
        position_ = *change;
        std::erase_if(segments, [&](const Segment& segment) { return segment.time.start >= position_; });
    }
}

std::vector<Segment> Transcriber::next_segments() {
    Stretch window = window_from(position_).value();
    if (tracker_) tracker_->enter(window);
    const std::optional<Draft> draft = transcribe(window);
    if (!draft) {
        // Speech may start too near the end of a full window to be noticed.
        const bool is_cut = window.size() == longest_window_ && window.end < spectrogram_.length();
        position_ = window.end - (is_cut ? window.size() / 10 : 0);
        return {};
    }
    std::vector<Segment> segments = cut_into_segments(draft->tokens, window), spoken;
    stop_at_change(segments, window);
    for (Segment& segment : segments) {
        const std::optional<Stretch> time = activity_.fit(segment.time, end_of_last_segment_);
        if (!time || segment.text.empty()) continue;
        segment.time = *time;
        segment.time = activity_.fit(*time, start_of_speech(segment)).value_or(*time);
        end_of_last_segment_ = segment.time.end;
        spoken.push_back(std::move(segment));
    }
    return spoken;
}

}  // namespace quern::whisper
