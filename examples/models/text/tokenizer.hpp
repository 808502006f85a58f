#pragma once

#include "models/text/added_tokens.hpp"
#include "models/text/byte_pairs.hpp"
#include "models/text/pattern.hpp"

namespace quern::llm {

/// Byte-pair encoding over bytes or over characters, with the same results as Hugging Face's tokenizers.
class Tokenizer {
public:
    /// From a GGUF file or a Hugging Face folder. `pre_tokenizer` takes the place of a GGUF's own name for it.
    static Tokenizer open(const std::filesystem::path& model, const std::string& pre_tokenizer = {});
    explicit Tokenizer(Vocabulary vocabulary);

    const Vocabulary& vocabulary() const { return vocabulary_; }

    /// The prompt's tokens and no others.
    std::vector<Token> encode(const Prompt& prompt) const { return tokens_of(prompt, /*trusts_spaces=*/false); }
    /// The same for what a chat template wrote.
    std::vector<Token> encode_chat(const Prompt& prompt) const {
        return tokens_of(prompt, vocabulary_.doubts_prepending);
    }
    /// The text's tokens, of which none is a control token, between the vocabulary's prefix and suffix.
    std::vector<Token> encode_plain(std::string_view text) const { return framed(Prompt().plain(text)); }
    /// The same for text that may spell control tokens. A prefix or suffix that it spells itself is not added again.
    std::vector<Token> encode_raw(std::string_view text) const { return framed(Prompt().markup(text)); }
    /// The bytes to print for a token, which may be part of a character. A control token has none.
    std::string decode(Token token) const;

    /// Whether it puts a space in front of a text.
    bool adds_spaces() const { return vocabulary_.adds_spaces(); }

    /// The added or control token with this spelling.
    std::optional<Token> find_added(std::string_view spelling) const;

private:
    /// With `trusts_spaces`, no space is put in front of one in the markup.
    std::vector<Token> tokens_of(const Prompt& prompt, bool trusts_spaces) const;
    std::vector<Token> framed(const Prompt& prompt) const;
    Prompt normalized(const Prompt& stretch, bool has_its_space = false) const;
    AddedTokens added_tokens(bool after_normalizing) const;
    void encode_words(const Prompt& stretch, bool is_first, std::vector<Token>& tokens) const;

    Vocabulary vocabulary_;
    BytePairEncoder byte_pairs_;
    /// Those that are sought before the text is normalized, and those after.
    AddedTokens raw_added_, normalized_added_;
    std::vector<Splitter> splitters_;
};

}  // namespace quern::llm
