#include "models/decoding/perplexity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/files/finite.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

double surprise_at(Token token, std::span<const float> logits) {
    if (token >= std::ssize(logits))
        throw ArgumentError(fmt::format("token id {} is outside the vocabulary of {}", token, logits.size()));
    const float best = *std::ranges::max_element(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - best);
    return std::log(total) - (logits[token] - best);
}

}  // namespace

void Perplexity::add(Session& session, std::span<const Token> chunk) {
    const std::int64_t half = std::ssize(chunk) / 2, last = std::ssize(chunk) - 1, vocabulary = session.vocabulary();
    session.rewind();
    session.append(chunk.first(half));
    for (std::int64_t first = half; first < last; first += session.batch()) {
        const std::int64_t size = std::min(session.batch(), last - first);
        const std::span<const float> logits = session.feed(chunk.subspan(first, size));
        for (std::int64_t i = 0; i < size; ++i) {
            const std::span<const float> row = logits.subspan(i * vocabulary, vocabulary);
            check_logits(row, first + i);
            const double surprise = surprise_at(chunk[first + i + 1], row);
            sum_ += surprise;
            sum_of_squares_ += surprise * surprise;
            ++count_;
        }
    }
}

double Perplexity::value() const {
    const double mean = sum_ / static_cast<double>(count_), perplexity = std::exp(mean);
    if (std::isinf(perplexity))
        throw NumericError(fmt::format("the perplexity overflows: the logits give a mean loss of {:g}", mean));
    return perplexity;
}

double Perplexity::uncertainty() const {
    const auto count = static_cast<double>(count_);
    const double variance = sum_of_squares_ / count - std::pow(sum_ / count, 2);
    return variance > 0 && count > 1 ? value() * std::sqrt(variance / (count - 1)) : 0;
}

}  // namespace quern::llm
