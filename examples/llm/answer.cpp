#include "llm/answer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/command_line.hpp"

namespace quern::llm {
namespace {

void show(const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    programs::flush_standard_output();
}

}  // namespace

Answer::Answer(const Tokenizer& tokenizer, Options options)
    : tokenizer_(tokenizer), options_(std::move(options)), channels_(tokenizer) {}

std::vector<Token> Answer::after(std::vector<Token> prompt) {
    prompt.insert(prompt.end(), tokens_.begin(), tokens_.end());
    channels_.follow(prompt);
    return prompt;
}

void Answer::add_text(const std::string& text) {
    text_ += text;
    if (options_.is_shown) show(text);
}

void Answer::add_reasoning(const std::string& text) {
    reasoning_ += text;
    if (options_.is_shown) fmt::print(stderr, "{}", text);
}

void Answer::end_reasoning() {
    if (!std::exchange(is_reasoning_, false)) return;
    add_reasoning(reasoning_characters_.finish());
    if (options_.is_shown) fmt::print(stderr, "\n\n");
}

void Answer::write(Token token) {
    const std::string bytes = tokenizer_.decode(token);
    const Channels::Part part = channels_.take(token);
    if (part == Channels::Part::reasoning) {
        add_reasoning(reasoning_characters_.push(bytes));
        is_reasoning_ = true;
        return;
    }
    end_reasoning();
    if (part == Channels::Part::header) return;
    const bool drops = tokens_.empty() && options_.drops_leading_space && bytes.starts_with(' ');
    add_text(text_characters_.push(std::string_view(bytes).substr(drops ? 1 : 0)));
}

bool Answer::completes_stop_text(std::size_t added) const {
    return std::ranges::any_of(tokenizer_.vocabulary().answer_rules.stop_texts, [&](const std::string& stop) {
        return !stop.empty() &&
               text_.find(stop, text_.size() - std::min(text_.size(), added + stop.size() - 1)) != std::string::npos;
    });
}

std::optional<Ending> Answer::take(Token token) {
    if (std::ranges::count(options_.stops, token) > 0) return Ending::finished;
    const std::size_t before = text_.size();
    write(token);
    tokens_.push_back(token);
    if (completes_stop_text(text_.size() - before)) return Ending::finished;
    return is_at_limit() ? std::optional(Ending::at_limit) : std::nullopt;
}

void Answer::finish() {
    end_reasoning();
    add_text(text_characters_.finish());
    if (options_.is_shown) show("\n");
}

}  // namespace quern::llm
