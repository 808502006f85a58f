// Writes a vocabulary as GGUF's settings, with Quern's own keys for whatever those would lose.
#include <fmt/core.h>

#include <algorithm>
#include <quern/error.hpp>
#include <unordered_map>

#include "models/text/gguf_keys.hpp"
#include "models/text/pre_tokenizers.hpp"

namespace quern::llm {
namespace {

GgufTokenType type_of(const VocabularyEntry& entry) {
    switch (entry.kind) {
        case TokenKind::control:
            return GgufTokenType::control;
        case TokenKind::added:
            // llama.cpp would print the sign of a user-defined token as it is.
            return entry.spelling.starts_with(space_sign) ? GgufTokenType::normal : GgufTokenType::user_defined;
        case TokenKind::unused:
            return GgufTokenType::unused;
        case TokenKind::byte:
            return GgufTokenType::byte;
        default:
            return GgufTokenType::normal;
    }
}

/// Each token scores by the earliest merge that makes it.
std::vector<double> scores_of(const Vocabulary& vocabulary) {
    std::unordered_map<std::string, double> made;
    for (std::string merge : vocabulary.merges) {
        std::erase(merge, ' ');
        made.emplace(std::move(merge), -static_cast<double>(made.size()));
    }
    std::vector<double> scores;
    scores.reserve(vocabulary.entries.size());
    for (const VocabularyEntry& entry : vocabulary.entries)
        scores.push_back(made.contains(entry.spelling) ? made[entry.spelling] : -static_cast<double>(made.size()));
    return scores;
}

/// Of those with the vocabulary's patterns, the most like it in the rest. Null if there is none.
const PreTokenizer* nearest_pre_tokenizer(const Vocabulary& vocabulary) {
    const auto likeness = [&](const PreTokenizer& known) {
        return std::tuple(known.word_patterns == vocabulary.word_patterns,
                          known.prefer_whole_words == vocabulary.prefer_whole_words,
                          known.composes == vocabulary.composes);
    };
    const PreTokenizer& nearest = *std::ranges::max_element(pre_tokenizers(), {}, likeness);
    return nearest.word_patterns == vocabulary.word_patterns ? &nearest : nullptr;
}

/// The settings that tell how text is cut and merged.
Metadata::Items method_of(const Vocabulary& vocabulary) {
    if (vocabulary.alphabet == Alphabet::characters && vocabulary.word_patterns.empty()) {
        return {{gguf_key("model"), std::string("llama")},
                {gguf_key("scores"), vocabulary.scores.empty() ? scores_of(vocabulary) : vocabulary.scores},
                {gguf_key("add_space_prefix"), vocabulary.adds_spaces()}};
    }
    const PreTokenizer* found = nearest_pre_tokenizer(vocabulary);
    if (vocabulary.alphabet != Alphabet::bytes || found == nullptr)
        throw FileError(fmt::format("{}: GGUF has no name for its way of cutting text into words", vocabulary.source));
    return {{gguf_key("model"), std::string("gpt2")},
            {gguf_key("pre"), found->names.front()},
            {gguf_key("merges"), vocabulary.merges}};
}

void write_entries(const Vocabulary& vocabulary, Metadata::Items& settings) {
    std::vector<std::string> spellings;
    std::vector<std::int64_t> types;
    for (const VocabularyEntry& entry : vocabulary.entries) {
        // llama.cpp needs every spelling to differ.
        spellings.push_back(entry.spelling.empty() ? fmt::format("[PAD{}]", spellings.size()) : entry.spelling);
        types.push_back(static_cast<std::int64_t>(type_of(entry)));
    }
    settings[gguf_key("tokens")] = std::move(spellings);
    settings[gguf_key("token_type")] = std::move(types);
}

void write_tokens(Metadata::Items& settings, const std::string& key, std::span<const Token> tokens) {
    if (!tokens.empty()) settings[key] = std::vector<std::int64_t>(tokens.begin(), tokens.end());
}

void write_roles(const Vocabulary& vocabulary, Metadata::Items& settings) {
    for (const auto& [name, key] : gguf_named_tokens) {
        if (!vocabulary.named_tokens.contains(name)) continue;
        const auto entry =
            std::ranges::find(vocabulary.entries, vocabulary.named_tokens.at(name), &VocabularyEntry::spelling);
        if (entry != vocabulary.entries.end())
            settings[gguf_key(key)] = std::int64_t{entry - vocabulary.entries.begin()};
    }
    const std::vector<Token>& stops = vocabulary.stops;
    for (std::size_t i = 0; i < std::min(stops.size(), gguf_stop_keys.size()); ++i)
        settings[gguf_key(gguf_stop_keys[i])] = std::int64_t{stops[i]};
    if (stops.size() > gguf_stop_keys.size()) write_tokens(settings, gguf_key("eos_token_ids"), stops);

    const std::vector<Token>&prefix = vocabulary.prefix, &suffix = vocabulary.suffix;
    if (prefix.size() > 1)
        throw FileError(fmt::format("{}: GGUF cannot begin a text with several tokens", vocabulary.source));
    if (!suffix.empty() && (stops.empty() || suffix != std::vector{stops.front()}))
        throw FileError(fmt::format("{}: GGUF can end a text only with the EOS token", vocabulary.source));
    settings[gguf_key("add_bos_token")] = !prefix.empty();
    if (!prefix.empty()) settings[gguf_key("bos_token_id")] = std::int64_t{prefix.front()};
    if (!suffix.empty()) settings[gguf_key("add_eos_token")] = true;
}

void write_answer_rules(const AnswerRules& rules, Metadata::Items& settings) {
    if (!rules.refusal.empty()) throw FileError(rules.refusal);
    write_tokens(settings, gguf_key("suppress_tokens"), rules.barred);
    write_tokens(settings, own_key("barred_first"), rules.barred_first);
    if (!rules.stop_texts.empty()) settings[own_key("stop_texts")] = rules.stop_texts;
}

/// Only what differs is written, so that GGUF's own keys still count if someone edits them.
void write_own_keys(const Vocabulary& vocabulary, Metadata::Items& settings) {
    const Vocabulary without = read_gguf_vocabulary({vocabulary.source, settings});
    for (const auto& [name, flag] : own_flags)
        if (without.*flag != vocabulary.*flag) settings[own_key(name)] = vocabulary.*flag;
    if (without.leading_space != vocabulary.leading_space)
        settings[own_key("leading_space")] =
            std::string(leading_space_names[static_cast<int>(vocabulary.leading_space)]);
    if (without.unknown != vocabulary.unknown)
        settings[own_key("unknown")] = std::int64_t{vocabulary.unknown.value_or(-1)};
    if (without.merges != vocabulary.merges) settings[own_key("merges")] = vocabulary.merges;

    for (const auto& [name, flag] : own_matching_lists) {
        std::vector<Token> tokens;
        for (const auto& [token, matching] : vocabulary.matching)
            if (matching.*flag) tokens.push_back(token);
        write_tokens(settings, own_key(name), tokens);
    }
    for (const auto& [name, kind] : own_kind_lists) {
        std::vector<Token> tokens;
        for (Token token = 0; vocabulary.has(token); ++token)
            if (vocabulary.entries[token].kind == kind && without.entries[token].kind != kind) tokens.push_back(token);
        write_tokens(settings, own_key(name), tokens);
    }

    for (const auto& [name, spelling] : without.named_tokens)
        if (!vocabulary.named_tokens.contains(name)) settings[std::string(own_name_prefix) + name] = std::string();
    for (const auto& [name, spelling] : vocabulary.named_tokens)
        if (!without.named_tokens.contains(name) || without.named_tokens.at(name) != spelling)
            settings[std::string(own_name_prefix) + name] = spelling;
}

}  // namespace

Metadata::Items gguf_settings_of(Vocabulary vocabulary, std::int64_t size) {
    vocabulary.entries.resize(size);
    if (!vocabulary.scores.empty()) vocabulary.scores.resize(size);
    std::erase_if(vocabulary.stops, [&](Token stop) { return stop >= size; });

    Metadata::Items settings = method_of(vocabulary);
    write_entries(vocabulary, settings);
    write_roles(vocabulary, settings);
    write_answer_rules(vocabulary.answer_rules, settings);
    if (!vocabulary.chat_template.empty()) settings["tokenizer.chat_template"] = vocabulary.chat_template;
    write_own_keys(vocabulary, settings);
    return settings;
}

}  // namespace quern::llm
