#pragma once

#include "models/text/tokenizer.hpp"
#include "whisper/grammar.hpp"

namespace quern::whisper {

/// What the user asks for.
struct Wishes {
    /// A code, an English name, "auto", or empty for the model's own choice.
    std::string language{};
    bool translate = false;
    std::string prompt{};
};

/// The same in a model's terms.
struct Task {
    /// Throws a UsageError if the model, which has room for `context` tokens, cannot do it.
    Task(const Wishes& wishes, const Grammar& grammar, const llm::Tokenizer& tokenizer, std::int64_t context);

    /// Empty to detect it.
    std::string language;
    bool translate;
    /// What goes before the start of each window's transcript.
    std::vector<Token> prompt;
};

}  // namespace quern::whisper
