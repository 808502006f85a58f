#include "llm/generator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace quern::llm {

void GenerationOptions::declare(programs::Command& command, const std::string& context_help) {
    command.option("-n,--max-tokens", max_tokens,
                   "The most tokens in an answer; default: as many as the context holds");
    system_flag = command.option("--system", system, "The system prompt; default: the template's own");
    template_flag = command.option("--template", template_family,
                                   fmt::format("{}; default: the model's own", ChatTemplate::family_names));
    command.option("--temp", sampling.temperature, "The sampling temperature; 0 takes the likeliest token");
    command.option("--top-k", sampling.top_k, "Sample from this many of the likeliest tokens; 0 for all");
    command.option("--top-p", sampling.top_p, "Sample from the fewest tokens that together have this probability");
    command.option("--min-p", sampling.min_p, "Sample from tokens with this share of the likeliest one's probability");
    command.option("--repeat-penalty", sampling.repeat_penalty, "Above 1, makes recent tokens less likely");
    command.option("--repeat-last-n", sampling.repeat_window, "How many tokens count as recent");
    command.option("--seed", seed, "The seed for sampling; default: a random one",
                   {.max = std::numeric_limits<std::int64_t>::max()});
    tokenizer.declare(command);
    ModelOptions::declare(command, context_help);
}

std::uint64_t GenerationOptions::checked_seed() const {
    const auto require = [](bool holds, const char* message) {
        if (!holds) throw programs::UsageError(message);
    };
    require(std::isfinite(sampling.temperature) && sampling.temperature >= 0, "--temp must be 0 or a positive number");
    require(sampling.top_p >= 0 && sampling.top_p <= 1, "--top-p must be from 0 to 1");
    require(sampling.min_p >= 0 && sampling.min_p <= 1, "--min-p must be from 0 to 1");
    require(sampling.repeat_penalty >= 1e-3 && sampling.repeat_penalty <= 1e3,
            "--repeat-penalty must be from 0.001 to 1000; 1 turns it off");
    const std::uint64_t chosen = seed >= 0 ? seed : std::random_device{}();
    if (seed < 0 && sampling.temperature > 0 && leads()) fmt::print(stderr, "sampling with --seed {}\n", chosen);
    return chosen;
}

SamplerOptions GenerationOptions::sampling_for(const Tokenizer& opened) const {
    const Vocabulary& vocabulary = opened.vocabulary();
    SamplerOptions options = sampling;
    options.barred = vocabulary.answer_rules.barred;
    options.barred_first = vocabulary.answer_rules.barred_first;
    options.vocabulary = std::ssize(vocabulary.entries);
    return options;
}

Tokenizer GenerationOptions::open_tokenizer(const std::filesystem::path& path) const {
    Tokenizer opened = tokenizer.open(path);
    if (const std::string& refusal = opened.vocabulary().answer_rules.refusal; !refusal.empty())
        throw FileError(refusal);
    return opened;
}

ChatTemplate GenerationOptions::chat_template(const Tokenizer& opened) const {
    return as_usage([&] { return ChatTemplate(opened, template_family); });
}

Conversation GenerationOptions::new_conversation() const {
    return {.system = system_flag && system_flag->given() ? std::optional(system) : std::nullopt};
}

void Tally::add(std::int64_t count, const std::function<void()>& feed) {
    const auto start = std::chrono::steady_clock::now();
    feed();
    time += std::chrono::steady_clock::now() - start;
    tokens += count;
}

Generator::Generator(Session& session, std::uint64_t seed, std::function<bool()> interrupted)
    : session_(session), draws_(seed), interrupted_(std::move(interrupted)) {}

std::optional<Token> Generator::feed(std::span<const Token> sequence, std::int64_t end, const Answer& answer,
                                     Tally& tally) {
    const std::span tokens = sequence.first(end).subspan(session_.length());
    std::optional<Token> next;
    tally.add(std::ssize(tokens), [&] {
        if (end < std::ssize(sequence))
            session_.append(tokens);
        else
            next = session_.choose_after(tokens, {draws_.next(), sequence, answer.tokens().empty()});
    });
    cached_.insert(cached_.end(), tokens.begin(), tokens.end());
    return next;
}

std::optional<Token> Generator::catch_up(std::span<const Token> sequence, std::int64_t lasting, const Answer& answer) {
    // The last token is fed even if it is cached, for its logits.
    session_.rewind(std::ranges::mismatch(cached_, sequence.first(sequence.size() - 1)).in1 - cached_.begin());
    reused_ = session_.length();
    cached_.resize(reused_);
    std::optional<Token> next;
    while (!next && !is_interrupted()) {
        const std::int64_t length = session_.length(), end = length < lasting ? lasting : std::ssize(sequence);
        next = feed(sequence, std::min(end, length + session_.stride()), answer, reading_);
        if (session_.length() == lasting) session_.mark();
    }
    return next;
}

Ending Generator::extend(Answer& answer, std::vector<Token> prompt, std::int64_t lasting) {
    std::vector<Token> sequence = answer.after(std::move(prompt));
    if (std::ssize(sequence) > session_.context()) return Ending::out_of_room;
    std::optional<Token> token = catch_up(sequence, lasting, answer);
    while (!answer.is_at_limit()) {
        if (!token || is_interrupted()) return Ending::interrupted;
        if (const auto ending = answer.take(*token)) return *ending;
        if (session_.length() == session_.context()) return Ending::out_of_room;
        sequence.push_back(*token);
        token = feed(sequence, std::ssize(sequence), answer, writing_);
    }
    return Ending::at_limit;
}

std::string Generator::finish(Answer& answer) {
    answer.finish();
    std::string line =
        fmt::format("prompt: {} tokens at {:.1f} tokens/s{}; answer: {} tokens at {:.1f} tokens/s", reading_.tokens,
                    reading_.speed(), reused_ > 0 ? fmt::format(", after {} cached", reused_) : "",
                    answer.tokens().size(), writing_.speed());
    reading_ = writing_ = {};
    reused_ = 0;
    return line;
}

}  // namespace quern::llm
