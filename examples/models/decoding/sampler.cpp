#include "models/decoding/sampler.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "models/files/finite.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

/// A GPU decodes a token in the time of a few passes over the logits, so this one is written to be vectorised. It
/// gives NaN if any is not finite.
float greatest_logit(std::span<const float> logits) {
    constexpr std::size_t lanes = 16;
    std::array<float, lanes> greatest{};
    std::array<int, lanes> faults{};
    greatest.fill(-INFINITY);
    const auto note = [&](std::size_t lane, float logit) {
        greatest[lane] = logit > greatest[lane] ? logit : greatest[lane];
        faults[lane] |= std::isfinite(logit) ? 0 : 1;
    };
    std::size_t first = 0;
    for (; first + lanes <= logits.size(); first += lanes)
        for (std::size_t lane = 0; lane < lanes; ++lane) note(lane, logits[first + lane]);
    for (; first < logits.size(); ++first) note(0, logits[first]);
    return std::ranges::max(faults) == 0 ? std::ranges::max(greatest) : NAN;
}

}  // namespace

std::int32_t Sampler::sample(std::span<const float> logits, std::span<const std::int32_t> sequence) {
    if (logits.empty()) throw ArgumentError("there are no logits to sample from");
    logits = penalized(logits, sequence);
    const float best = greatest_logit(logits);
    if (std::isnan(best)) check_logits(logits, std::ssize(sequence) - 1);
    if (options_.temperature == 0) return static_cast<std::int32_t>(std::ranges::find(logits, best) - logits.begin());

    // A draw has 53 bits, so it could not find lighter tokens. Top-p must weigh even those that min-p drops.
    const double lightest = std::max(0x1p-53, options_.top_p < 1 ? 0 : options_.min_p);
    const double lowest = options_.temperature * std::log(lightest);
    choices_.clear();
    for (std::int32_t token = 0; token < std::ssize(logits); ++token) {
        const double gap = static_cast<double>(logits[token]) - best;
        if (gap >= lowest) choices_.push_back({std::exp(gap / options_.temperature), token});
    }
    keep_likeliest();
    return draw();
}

std::span<const float> Sampler::penalized(std::span<const float> logits, std::span<const std::int32_t> sequence) {
    if (options_.repeat_penalty == 1) return logits;
    penalized_.assign(logits.begin(), logits.end());
    const auto penalty = static_cast<float>(options_.repeat_penalty);
    for (const std::int32_t token : sequence.last(std::min(std::ssize(sequence), options_.repeat_window))) {
        if (token < std::ssize(logits))
            penalized_[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
    }
    return penalized_;
}

double Sampler::total_weight() const {
    double total = 0;
    for (const Choice& choice : choices_) total += choice.weight;
    return total;
}

void Sampler::keep_likeliest() {
    const auto likelier = [](const Choice& a, const Choice& b) {
        return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
    };
    const auto drop_below = [&](double weight) {
        std::erase_if(choices_, [&](const Choice& choice) { return choice.weight < weight; });
    };
    if (options_.top_k > 0 && options_.top_k < std::ssize(choices_)) {
        std::ranges::partial_sort(choices_, choices_.begin() + options_.top_k, likelier);
        choices_.resize(options_.top_k);
    }
    if (options_.top_p < 1) {
        const double total = total_weight();
        // Tokens this light cannot fill the share that is dropped even together, so they need no sorting.
        drop_below(std::min(1.0, total * (1 - options_.top_p) / static_cast<double>(choices_.size())));
        std::ranges::sort(choices_, likelier);
        std::size_t kept = 1;
        for (double sum = choices_.front().weight; kept < choices_.size() && sum < options_.top_p * total; ++kept)
            sum += choices_[kept].weight;
        choices_.resize(kept);
        drop_below(options_.min_p);
    }
}

std::int32_t Sampler::draw() {
    // The standard fixes the engine's numbers, but not what its distributions make of them.
    double rest = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_weight();
    for (const Choice& choice : choices_)
        if ((rest -= choice.weight) < 0) return choice.token;
    return choices_.back().token;
}

}  // namespace quern::llm
