// Vocabularies from and to GGUF's settings.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <quern/error.hpp>
#include <unordered_map>

#include "llm/text/vocabulary.hpp"

namespace quern::llm {
namespace {

using Strings = std::vector<std::string>;

enum class GgufTokenType : std::int64_t { normal = 1, unknown, control, user_defined, unused, byte };

/// GGUF only names a byte-level vocabulary's way of cutting text.
struct PreTokenizer {
    std::string name;
    Strings word_patterns;
    bool prefer_whole_words = false;
    bool composes = false;
};

const std::vector<PreTokenizer>& pre_tokenizers() {
    static const std::vector<PreTokenizer> known{{"gpt-2", {patterns::gpt2}},
                                                 {"smollm", {patterns::digit, patterns::gpt2}},
                                                 {"llama-bpe", {patterns::llama3}, true},
                                                 {"llama3", {patterns::llama3}, true},
                                                 {"llama-v3", {patterns::llama3}, true},
                                                 {"qwen2", {patterns::qwen2}, false, true},
                                                 {"deepseek-r1-qwen", {patterns::qwen2}, false, true},
                                                 {"tekken", {patterns::tekken}, true}};
    return known;
}

std::string tokenizer_key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

constexpr std::array<const char*, 3> stop_keys{"eos_token_id", "eot_token_id", "eom_token_id"};

TokenKind kind_of(std::string_view spelling, GgufTokenType type) {
    switch (type) {
        case GgufTokenType::unknown:
        case GgufTokenType::control:
        case GgufTokenType::user_defined:
            return added_kind(spelling, type != GgufTokenType::user_defined);
        case GgufTokenType::unused:
            return TokenKind::unused;
        case GgufTokenType::byte:
            return TokenKind::byte;
        default:
            return TokenKind::ordinary;
    }
}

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

std::vector<VocabularyEntry> read_entries(const Metadata& metadata) {
    auto spellings = metadata.get<Strings>(tokenizer_key("tokens"));
    const auto types = metadata.find<std::vector<std::int64_t>>(tokenizer_key("token_type"));
    if (types && types->size() != spellings.size()) {
        throw FileError(
            fmt::format("{}: it has {} tokens but {} token types", metadata.source(), spellings.size(), types->size()));
    }
    std::vector<VocabularyEntry> entries(spellings.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        entries[i].kind =
            kind_of(spellings[i], types ? static_cast<GgufTokenType>((*types)[i]) : GgufTokenType::normal);
        entries[i].spelling = std::move(spellings[i]);
    }
    return entries;
}

void read_byte_level(const Metadata& metadata, Vocabulary& vocabulary) {
    const auto name = metadata.find<std::string>(tokenizer_key("pre")).value_or("gpt-2");
    const auto found = std::ranges::find(pre_tokenizers(), name, &PreTokenizer::name);
    if (found == pre_tokenizers().end()) {
        Strings names;
        for (const PreTokenizer& known : pre_tokenizers()) names.push_back(known.name);
        throw FileError(fmt::format("{}: its pre-tokenizer is '{}'; those supported are {}", metadata.source(), name,
                                    fmt::join(names, ", ")));
    }
    vocabulary.merges = metadata.get<Strings>(tokenizer_key("merges"));
    vocabulary.word_patterns = found->word_patterns;
    vocabulary.prefer_whole_words = found->prefer_whole_words;
    vocabulary.composes = found->composes;
}

void read_sentence_piece(const Metadata& metadata, Vocabulary& vocabulary) {
    vocabulary.alphabet = Alphabet::characters;
    // Without scores, GGUF counts all tokens as equally likely.
    vocabulary.scores = metadata.find<std::vector<double>>(tokenizer_key("scores"))
                            .value_or(std::vector<double>(vocabulary.entries.size()));
    if (vocabulary.scores.size() != vocabulary.entries.size() ||
        std::ranges::any_of(vocabulary.scores, [](double score) { return std::isnan(score); }))
        throw FileError(fmt::format("{}: it lacks a score for some of its tokens", metadata.source()));
    if (metadata.find<bool>(tokenizer_key("add_space_prefix")).value_or(true)) {
        vocabulary.space_at_start = LeadingSpace::always;
        // Chat templates write this space themselves, and a second one would be new to the model.
        vocabulary.space_after_added = LeadingSpace::if_missing;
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

/// The settings that tell how text is cut and merged.
Metadata::Items method_of(const Vocabulary& vocabulary) {
    if (vocabulary.alphabet == Alphabet::characters && vocabulary.word_patterns.empty()) {
        return {{tokenizer_key("model"), std::string("llama")},
                {tokenizer_key("scores"), vocabulary.scores.empty() ? scores_of(vocabulary) : vocabulary.scores},
                {tokenizer_key("add_space_prefix"), vocabulary.space_at_start != LeadingSpace::never}};
    }
    const auto found = std::ranges::find(pre_tokenizers(), vocabulary.word_patterns, &PreTokenizer::word_patterns);
    if (vocabulary.alphabet != Alphabet::bytes || found == pre_tokenizers().end())
        throw FileError(fmt::format("{}: GGUF has no name for its way of cutting text into words", vocabulary.source));
    return {{tokenizer_key("model"), std::string("gpt2")},
            {tokenizer_key("pre"), found->name},
            {tokenizer_key("merges"), vocabulary.merges}};
}

}  // namespace

Vocabulary read_gguf_vocabulary(const Metadata& metadata) {
    const std::string& source = metadata.source();
    const auto model = metadata.find<std::string>(tokenizer_key("model")).value_or("none");
    if (model == "none" || model == "no_vocab")
        throw FileError(fmt::format("{}: it has no tokenizer; `quern-llm logits` needs none", source));
    if (model != "gpt2" && model != "llama") {
        throw FileError(
            fmt::format("{}: its tokenizer is '{}'; byte-level BPE ('gpt2') and SentencePiece ('llama') are supported",
                        source, model));
    }

    Vocabulary vocabulary{.source = source,
                          .entries = read_entries(metadata),
                          .chat_template = metadata.find<std::string>("tokenizer.chat_template").value_or("")};
    (model == "gpt2" ? read_byte_level : read_sentence_piece)(metadata, vocabulary);

    const auto token_at = [&](const char* name) -> std::optional<Token> {
        const auto id = metadata.find<std::int64_t>(tokenizer_key(name));
        if (!id) return std::nullopt;
        if (*id >= 0 && *id < std::ssize(vocabulary.entries)) return static_cast<Token>(*id);
        throw FileError(fmt::format("{}: {} is {}, but there are {} tokens", source, tokenizer_key(name), *id,
                                    vocabulary.entries.size()));
    };
    vocabulary.begin = token_at("bos_token_id");
    vocabulary.end = token_at("eos_token_id");
    const bool usually_begun = model == "llama" || vocabulary.prefer_whole_words;
    if (vocabulary.begin && metadata.find<bool>(tokenizer_key("add_bos_token")).value_or(usually_begun))
        vocabulary.prefix = {*vocabulary.begin};
    for (const char* key : stop_keys)
        if (const auto stop = token_at(key)) vocabulary.stops.push_back(*stop);
    if (vocabulary.begin) vocabulary.named_tokens["bos_token"] = vocabulary.entries[*vocabulary.begin].spelling;
    if (vocabulary.end) vocabulary.named_tokens["eos_token"] = vocabulary.entries[*vocabulary.end].spelling;
    check_limits(vocabulary);
    return vocabulary;
}

Metadata::Items gguf_settings_of(Vocabulary vocabulary, std::int64_t size) {
    vocabulary.entries.resize(size);
    if (!vocabulary.scores.empty()) vocabulary.scores.resize(size);
    Metadata::Items settings = method_of(vocabulary);

    Strings spellings;
    std::vector<std::int64_t> types;
    for (const VocabularyEntry& entry : vocabulary.entries) {
        // llama.cpp needs every spelling to differ.
        spellings.push_back(entry.spelling.empty() ? fmt::format("[PAD{}]", spellings.size()) : entry.spelling);
        types.push_back(static_cast<std::int64_t>(type_of(entry)));
    }
    settings[tokenizer_key("tokens")] = std::move(spellings);
    settings[tokenizer_key("token_type")] = std::move(types);

    if (vocabulary.prefix.size() > 1)
        throw FileError(fmt::format("{}: GGUF cannot begin a text with several tokens", vocabulary.source));
    settings[tokenizer_key("add_bos_token")] = !vocabulary.prefix.empty();
    if (const auto begin = vocabulary.prefix.empty() ? vocabulary.begin : vocabulary.prefix.front())
        settings[tokenizer_key("bos_token_id")] = std::int64_t{*begin};
    std::vector<Token> stops;
    for (const Token stop : vocabulary.stops)
        if (stop < size && std::ranges::count(stops, stop) == 0) stops.push_back(stop);
    for (std::size_t i = 0; i < std::min(stops.size(), stop_keys.size()); ++i)
        settings[tokenizer_key(stop_keys[i])] = std::int64_t{stops[i]};
    if (!vocabulary.chat_template.empty()) settings["tokenizer.chat_template"] = vocabulary.chat_template;
    return settings;
}

}  // namespace quern::llm
