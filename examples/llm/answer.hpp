#pragma once

#include "models/text/channels.hpp"
#include "models/text/unicode.hpp"

namespace quern::llm {

enum class Ending : std::uint8_t { finished, at_limit, out_of_room, interrupted };

/// What a model has written so far, as tokens and as text.
class Answer {
public:
    struct Options {
        std::vector<Token> stops{};
        std::int64_t max_tokens = 0;
        /// Whether a space that the tokenizer would put back is left out at the start.
        bool drops_leading_space = false;
        /// Whether the text goes to standard output as it comes, and the reasoning to standard error.
        bool is_shown = false;
    };
    /// The tokenizer must outlive it.
    Answer(const Tokenizer& tokenizer, Options options);

    /// The tokens that the next one follows: `prompt`, and then the answer so far.
    std::vector<Token> after(std::vector<Token> prompt);
    /// Takes the next token, and tells if the answer ends there: at a stop token, with a stop text, or at its limit.
    std::optional<Ending> take(Token token);
    bool is_at_limit() const { return std::ssize(tokens_) >= options_.max_tokens; }
    /// Ends the text, and the line that shows it.
    void finish();

    const std::vector<Token>& tokens() const { return tokens_; }
    /// Without the reasoning that has a channel of its own.
    const std::string& text() const { return text_; }
    const std::string& reasoning() const { return reasoning_; }

private:
    void write(Token token);
    void add_text(const std::string& text);
    void add_reasoning(const std::string& text);
    void end_reasoning();
    /// Whether a stop text ends within the last `added` bytes.
    bool completes_stop_text(std::size_t added) const;

    const Tokenizer& tokenizer_;
    Options options_;
    std::vector<Token> tokens_;
    std::string text_, reasoning_;
    Channels channels_;
    Utf8Stream text_characters_, reasoning_characters_;
    bool is_reasoning_ = false;
};

}  // namespace quern::llm
