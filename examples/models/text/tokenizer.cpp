#include "models/text/tokenizer.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <quern/error.hpp>
#include <utility>

#include "common/strings.hpp"
#include "models/files/split_files.hpp"
#include "models/text/pre_tokenizers.hpp"
#include "models/text/unicode.hpp"

namespace quern::llm {

using programs::replaced;

Tokenizer Tokenizer::open(const std::filesystem::path& model, const std::string& pre_tokenizer) {
    if (!std::filesystem::is_directory(model))
        return Tokenizer(read_gguf_vocabulary(with_pre_tokenizer(open_gguf(model).metadata(), pre_tokenizer)));
    if (!pre_tokenizer.empty()) refuse_pre_tokenizer(model.string());
    return Tokenizer(read_folder_vocabulary(model));
}

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)),
      byte_pairs_(vocabulary_),
      raw_added_(added_tokens(false)),
      normalized_added_(added_tokens(true)) {
    for (const std::string& pattern : vocabulary_.word_patterns) splitters_.push_back(compile_pattern(pattern));
}

AddedTokens Tokenizer::added_tokens(bool after_normalizing) const {
    AddedTokens added;
    for (Token token = 0; vocabulary_.has(token); ++token) {
        const auto& [spelling, kind] = vocabulary_.entries[token];
        if ((kind != TokenKind::added && kind != TokenKind::control) || spelling.empty()) continue;
        // It would cut characters in two, and the splitters rely on whole ones.
        if (!utf8::is_valid(spelling))
            throw FileError(fmt::format("{}: added token {} is not UTF-8", vocabulary_.source, token));
        const Matching matching = vocabulary_.matching.contains(token) ? vocabulary_.matching.at(token) : Matching{};
        if (matching.normalized != after_normalizing) continue;
        added.add(after_normalizing ? normalized(Prompt().markup(spelling)).text() : spelling, token, kind, matching);
    }
    return added;
}

std::vector<Token> Tokenizer::tokens_of(const Prompt& prompt, bool trusts_spaces) const {
    std::vector<Token> tokens;
    const auto add = [&](Token token) { tokens.push_back(token); };
    raw_added_.split(prompt, add, [&](const Prompt& raw, bool starts_prompt) {
        const bool has_its_space = trusts_spaces && raw.starts_with_markup() && raw.text().starts_with(' ');
        normalized_added_.split(normalized(raw, has_its_space), add, [&](const Prompt& stretch, bool starts_raw) {
            encode_words(stretch, starts_prompt && starts_raw, tokens);
        });
    });
    return tokens;
}

std::vector<Token> Tokenizer::framed(const Prompt& prompt) const {
    std::vector<Token> tokens = encode(prompt);
    const std::span<const Token> prefix = vocabulary_.prefix, suffix = vocabulary_.suffix;
    if (std::ranges::mismatch(prefix, tokens).in1 != prefix.end())
        tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
    if (tokens.size() < prefix.size() + suffix.size() ||
        !std::ranges::equal(std::span(tokens).last(suffix.size()), suffix))
        tokens.insert(tokens.end(), suffix.begin(), suffix.end());
    return tokens;
}

Prompt Tokenizer::normalized(const Prompt& stretch, bool has_its_space) const {
    bool prepends = vocabulary_.prepends_space && !has_its_space;
    return stretch.rewritten([&](std::string_view run) {
        std::string normal = vocabulary_.composes ? composed(run) : std::string(run);
        if (std::exchange(prepends, false)) normal.insert(0, space_sign);
        return vocabulary_.marks_spaces ? replaced(normal, " ", space_sign) : normal;
    });
}

std::string Tokenizer::decode(Token token) const {
    if (!vocabulary_.has(token)) {
        throw ArgumentError(fmt::format("token {} is outside the vocabulary of {}", token, vocabulary_.entries.size()));
    }
    const auto& [spelling, kind] = vocabulary_.entries[token];
    if (kind == TokenKind::control || kind == TokenKind::unused) return "";
    if (const auto byte = kind == TokenKind::byte ? byte_named(spelling) : std::nullopt)
        return {static_cast<char>(*byte)};
    if (vocabulary_.alphabet == Alphabet::characters) return replaced(spelling, space_sign, " ");
    return kind == TokenKind::added ? spelling : bytes_of_spelling(spelling).value_or(spelling);
}

std::optional<Token> Tokenizer::find_added(std::string_view spelling) const {
    for (Token token = 0; vocabulary_.has(token); ++token) {
        const VocabularyEntry& entry = vocabulary_.entries[token];
        if ((entry.kind == TokenKind::added || entry.kind == TokenKind::control) && entry.spelling == spelling)
            return token;
    }
    return std::nullopt;
}

void Tokenizer::encode_words(const Prompt& stretch, bool is_first, std::vector<Token>& tokens) const {
    // The runs were composed one by one, but a letter and its accent may lie in two of them.
    std::string normal = vocabulary_.composes && stretch.is_mixed() ? composed(stretch.text()) : stretch.text();
    const std::string_view space = vocabulary_.alphabet == Alphabet::characters ? space_sign : " ";
    normal = replaced(normal, " ", space);
    const LeadingSpace leading = vocabulary_.leading_space;
    if ((leading == LeadingSpace::all || (leading == LeadingSpace::first && is_first)) && !normal.starts_with(space))
        normal.insert(0, space);
    std::vector<std::string_view> words{normal};
    for (const Splitter& split : splitters_) words = split(words);
    for (const std::string_view word : words) byte_pairs_.encode(word, tokens);
}

}  // namespace quern::llm
