#include "models/decoding/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace quern::llm {
namespace {

/// Added to logits, it leaves these tokens no chance, and still lets a NaN show.
Value bar_of(Graph& graph, std::span<const Token> tokens, std::int64_t vocabulary) {
    std::vector<float> bar(vocabulary);
    for (const Token token : tokens)
        if (token < vocabulary) bar[token] = -std::numeric_limits<float>::infinity();
    return graph.weight(Weight("barred tokens", f32, {vocabulary}, bar));
}

}  // namespace

Sampler::Sampler(Graph& graph, Value logits, const SamplerOptions& options, std::int64_t context)
    : draws_(graph.input("draws", f32, {logits.size(0)})), tokens_(draws_) {
    logits = allowed(graph, penalized(graph, logits, options, context), options);
    tokens_ = sample_logits(logits, draws_, {options.temperature, options.top_k, options.top_p, options.min_p});
}

Value Sampler::penalized(Graph& graph, const Value& logits, const SamplerOptions& options, std::int64_t context) {
    if (options.repeat_penalty == 1 || options.repeat_window == 0) return logits;
    const Value recent = graph.input("recent", i32, {logits.size(0), std::min(options.repeat_window, context)});
    recent_ = recent;
    const Value own = gather(logits, 1, recent);
    return scatter(logits, 1, recent,
                   where(greater(own, 0), own / options.repeat_penalty, own * options.repeat_penalty));
}

Value Sampler::allowed(Graph& graph, Value logits, const SamplerOptions& options) {
    const std::int64_t rows = logits.size(1).value();
    if (!options.barred.empty()) logits = logits + bar_of(graph, options.barred, rows);
    if (!options.barred_first.empty()) {
        begins_answer_ = graph.input("begins an answer", f32, {logits.size(0), 1});
        logits = logits + where(*begins_answer_, bar_of(graph, options.barred_first, rows), 0);
    }
    return slice(logits, 1, 0, std::min(rows, options.vocabulary.value_or(rows)));
}

void Sampler::prepare(Plan& plan, std::span<const Choice> choices) const {
    const std::int64_t window = recent_ ? recent_->size(1).value() : 0;
    std::vector<float> draws, begins_answer;
    std::vector<Token> recent;
    for (const auto& [draw, sequence, begins] : choices) {
        draws.push_back(draw);
        begins_answer.push_back(begins ? 1 : 0);
        // A token counts once however often it comes, so the first fills the window of a short sequence.
        for (std::int64_t place = std::ssize(sequence) - window; place < std::ssize(sequence); ++place)
            recent.push_back(sequence.empty() ? 0 : sequence[std::max<std::int64_t>(place, 0)]);
    }
    plan.set(draws_, draws);
    if (recent_) plan.set(*recent_, recent);
    if (begins_answer_) plan.set(*begins_answer_, begins_answer);
}

std::string no_choice_at(std::int64_t position) {
    return fmt::format(
        "the logits at position {} are not finite, since a value overflowed in the model or every token is barred; "
        "--exact has the widest range",
        position);
}

}  // namespace quern::llm
