#pragma once

#include <array>
#include <unordered_map>

#include "models/text/vocabulary.hpp"

namespace quern::llm {

/// Byte-pair encoding of single words. It makes no control token but the unknown one.
class BytePairEncoder {
public:
    /// Throws a FileError if a merge names a token that is missing.
    explicit BytePairEncoder(const Vocabulary& vocabulary);

    /// Appends the word's tokens, in O(n log n). What has no token is dropped if there is no unknown one, as
    /// Hugging Face's tokenizers do.
    void encode(std::string_view word, std::vector<Token>& tokens) const;

private:
    struct Merge {
        /// The lowest goes first.
        double rank;
        Token result;
    };
    using Spellings = std::unordered_map<std::string_view, Token>;
    void add_listed_merges(const Vocabulary& vocabulary, const Spellings& tokens);
    void add_scored_merges(const Vocabulary& vocabulary, const Spellings& tokens);
    std::vector<Token> unmerged(std::string_view word) const;
    static std::uint64_t key_of(Token left, Token right);
    const Merge* find_merge(Token left, Token right) const;

    bool by_bytes_;
    std::optional<Token> unknown_;
    bool fuses_unknown_;
    std::array<Token, 256> byte_tokens_{};
    /// Empty if the alphabet is bytes.
    std::unordered_map<char32_t, Token> character_tokens_;
    std::unordered_map<std::uint64_t, Merge> merges_;
    std::unordered_map<std::string, Token> whole_words_;
};

}  // namespace quern::llm
