#include "whisper/window_decoder.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "models/files/finite.hpp"

namespace quern::whisper {
namespace {

/// OpenAI's thresholds: for the probability of no speech, and for the mean log-probability of words that are believed
/// in spite of it. Only the first words count here, since an invented phrase is sure of its own end.
constexpr double most_no_speech = 0.6, least_confidence = -1;
constexpr int telling_words = 3;

/// Brings a window that is very quiet or loud to the volume that Whisper was trained on. Returns the peak to hear it
/// by.
float adjust_volume(std::span<float> levels, float recording_peak) {
    // A level is a tenth of a decibel figure. Speech at full scale peaks at about 1.5.
    constexpr float lowest = -1, usual = 0.5F, highest = 3, most_masking = 2;
    const float peak = std::ranges::max(levels), gain = peak < lowest || peak > highest ? usual - peak : 0;
    for (float& level : levels) level += gain;
    // Whisper is deaf to all that is 80 dB below the peak, so a bang elsewhere must not count in full.
    return std::min(recording_peak, peak + most_masking) + gain;
}

/// What turns logits into log-probabilities.
double log_of_total(std::span<const float> logits) {
    const float largest = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += logit > largest - 20 ? std::exp(logit - largest) : 0;
    return largest + std::log(total);
}

/// Bans each word that would complete a run of three that has been written before.
void ban_repeats(std::span<float> logits, std::span<const Token> chosen, Token end_of_words) {
    std::vector<Token> words;
    std::ranges::copy_if(chosen, std::back_inserter(words), [&](Token token) { return token < end_of_words; });
    for (std::size_t i = 2; i < words.size(); ++i)
        if (words[i - 2] == words[words.size() - 2] && words[i - 1] == words.back()) logits[words[i]] = impossible;
}

}  // namespace

std::vector<float> WindowDecoder::feed(Token token, std::int32_t place) {
    std::vector<float> logits = model_.feed(token, place);
    llm::check_logits(logits, place);
    return logits;
}

const WindowDecoder::Impression& WindowDecoder::hear(Stretch window) {
    if (window == heard_) return impression_;
    std::vector<float> levels = spectrogram_.read(window);
    const float peak = adjust_volume(levels, spectrogram_.peak());
    model_.listen(levels, peak);
    heard_ = window;

    const std::vector<float> logits = feed(grammar_.start, 0);
    const double total = log_of_total(logits);
    double likeliest = grammar_.languages.empty() ? 1 : 0;
    for (const auto& [code, token] : grammar_.languages)
        likeliest = std::max(likeliest, impression_.languages[code] = std::exp(logits[token] - total));
    // Knocks and music also show in that no language stands out.
    const double no_speech = std::exp(logits[grammar_.no_speech()] - total);
    impression_.suggests_speech = no_speech <= std::clamp(2 * likeliest, most_no_speech / 2, most_no_speech);
    return impression_;
}

std::optional<WindowDecoder::Draft> WindowDecoder::decode(Stretch window, std::span<const Token> opening,
                                                          Repeats repeats) {
    const bool is_doubtful = !hear(window).suggests_speech;
    std::int32_t place = 0;
    std::vector<float> logits;
    for (const Token token : opening) logits = feed(token, place++);

    Draft draft;
    int words = 0;
    double confidence = 0;
    while (place < model_.context()) {
        if (repeats == Repeats::banned) ban_repeats(logits, draft.tokens, grammar_.end);
        grammar_.restrict(logits, draft.tokens);
        const auto token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
        draft.is_finished = token == grammar_.end;
        if (draft.is_finished) break;
        if (is_doubtful && token < grammar_.end && words < telling_words) {
            confidence += logits[token] - log_of_total(logits), ++words;
            if (confidence < least_confidence * telling_words) return {};
        }
        draft.tokens.push_back(token);
        logits = feed(token, place++);
    }
    // A word on its own has no easier ones to make up for it.
    if (is_doubtful && (words == 0 || confidence < least_confidence * (words + 0.5))) return {};
    return draft;
}

}  // namespace quern::whisper
