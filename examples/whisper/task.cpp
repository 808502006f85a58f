#include "whisper/task.hpp"

#include <fmt/core.h>

#include "common/command_line.hpp"
#include "common/strings.hpp"

namespace quern::whisper {
namespace {

std::string choose_language(const Wishes& wishes, const Grammar& grammar) {
    std::string code = wishes.language.empty() ? grammar.usual_language : language_code(wishes.language);
    const bool is_open = code.empty() || code == "auto";
    if (grammar.languages.empty()) {
        if (wishes.translate || (!is_open && code != "en"))
            throw programs::UsageError("this model only transcribes English");
        return "en";
    }
    if (is_open) return {};
    if (grammar.languages.contains(code)) return code;
    std::string known;
    for (const auto& entry : grammar.languages) known += ' ' + entry.first;
    throw programs::UsageError(fmt::format("the model has no language '{}'; it has{}", code, known));
}

/// Whisper's tokenizers do not mark timestamps as special, so text could spell them. Each starts with "<|".
std::vector<Token> encode_as_words(std::string_view text, const llm::Tokenizer& tokenizer) {
    std::vector<Token> tokens;
    while (!text.empty()) {
        const std::size_t sign = text.find("<|"), length = sign == std::string_view::npos ? text.size() : sign + 1;
        for (const Token token : tokenizer.encode(llm::Prompt().plain(text.substr(0, length)))) tokens.push_back(token);
        text.remove_prefix(length);
    }
    return tokens;
}

std::vector<Token> encode_prompt(std::string_view text, const llm::Tokenizer& tokenizer, std::int64_t context) {
    if (text.empty()) return {};
    const std::optional<Token> earlier_text = tokenizer.find_added("<|startofprev|>");
    if (!earlier_text) throw programs::UsageError("this model takes no prompt, since it has no token <|startofprev|>");
    std::vector<Token> tokens = encode_as_words(fmt::format(" {}", text), tokenizer);
    // Whisper was trained with the other half left for the transcript.
    if (const std::int64_t most = context / 2 - 1; std::ssize(tokens) > most)
        throw programs::UsageError(
            fmt::format("--prompt has {} tokens, but the model takes at most {}", tokens.size(), most));
    tokens.insert(tokens.begin(), *earlier_text);
    return tokens;
}

}  // namespace

Task::Task(const Wishes& wishes, const Grammar& grammar, const llm::Tokenizer& tokenizer, std::int64_t context)
    : language(choose_language(wishes, grammar)),
      translate(wishes.translate || grammar.usually_translates),
      prompt(encode_prompt(programs::trim(wishes.prompt), tokenizer, context)) {}

}  // namespace quern::whisper
