// A setting of tokenizer.json that would change the tokens, and is not implemented, is an error: a model fed the wrong
// tokens only answers badly, and nobody would know why.
#include "models/text/tokenizer_json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/json_file.hpp"
#include "common/read_file.hpp"
#include "models/text/pre_tokenizers.hpp"

namespace quern::llm {
namespace {

using nlohmann::json;

[[noreturn]] void refuse_setting(std::string_view key) {
    throw UnsupportedSetting(fmt::format("its setting '{}' is not supported", key));
}

[[noreturn]] void refuse_step(const json& step, std::string_view component) {
    constexpr std::size_t most_shown = 200;
    throw UnsupportedSetting(fmt::format("its {} {} is not supported: {}", step.at("type").get<std::string>(),
                                         component, step.dump(-1, ' ', true).substr(0, most_shown)));
}

void allow_only(const json& object, std::initializer_list<std::string_view> keys) {
    for (const auto& [key, value] : object.get_ref<const json::object_t&>())
        if (key != "type" && std::ranges::count(keys, key) == 0) refuse_setting(key);
}

Token token_of(const json& id) {
    if (!id.is_number_integer() || id < 0 || id.get<std::uint64_t>() >= programs::most_json_entries)
        throw UnsupportedSetting(
            fmt::format("a token's id is not a whole number below {}", programs::most_json_entries));
    return id.get<Token>();
}

/// Ids may leave gaps, but one far beyond the `listed` tokens would take memory that the file's size does not bear out.
Token make_room_for(Vocabulary& vocabulary, std::size_t listed, const json& id) {
    const auto index = static_cast<std::size_t>(token_of(id));
    if (index >= 2 * listed + 4096)
        throw UnsupportedSetting(fmt::format("a token's id is {}, but it lists only {} tokens", index, listed));
    if (index >= vocabulary.entries.size()) vocabulary.entries.resize(index + 1);
    return static_cast<Token>(index);
}

/// The steps of a component that is null, one step, or a Sequence with its steps under `list_key`.
std::span<const json> steps_of(const json& component, const char* list_key) {
    if (component.is_null()) return {};
    if (component.at("type") == "Sequence") return component.at(list_key).get_ref<const json::array_t&>();
    return {&component, 1};
}

bool is_text(const json& value, std::string_view text) {
    return value.is_string() && value.get_ref<const std::string&>() == text;
}

bool replaces(const json& step, std::string_view before, std::string_view after) {
    return step.at("type") == "Replace" && is_text(json_field(step.at("pattern"), "String"), before) &&
           is_text(step.at("content"), after);
}

void read_model(const json& model, std::size_t listed, Vocabulary& vocabulary) {
    allow_only(model, {"vocab", "merges", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges", "dropout",
                       "continuing_subword_prefix", "end_of_word_suffix"});
    require_unset(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});
    vocabulary.prefer_whole_words = is_set(model, "ignore_merges");
    vocabulary.fuses_unknown = is_set(model, "fuse_unk");

    const json& unknown = json_field(model, "unk_token");
    const bool byte_fallback = is_set(model, "byte_fallback"), by_bytes = vocabulary.alphabet == Alphabet::bytes;
    int single_bytes = 0;
    for (const auto& [spelling, id] : model.at("vocab").get_ref<const json::object_t&>()) {
        const Token token = make_room_for(vocabulary, listed, id);
        const bool is_byte = byte_fallback && !by_bytes && byte_named(spelling);
        vocabulary.entries[token] = {spelling, is_byte ? TokenKind::byte : TokenKind::ordinary};
        if (is_text(unknown, spelling)) vocabulary.unknown = token;
        if (byte_fallback && by_bytes && bytes_of_spelling(spelling).value_or("").size() == 1) ++single_bytes;
    }
    // With a token for every byte there is nothing to fall back from.
    if (byte_fallback && by_bytes && single_bytes < 256) refuse_setting("byte_fallback");
    for (const json& merge : model.at("merges")) {
        vocabulary.merges.push_back(merge.is_string()
                                        ? merge.get<std::string>()
                                        : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>());
    }
}

void read_normalizer(const json& normalizer, Vocabulary& vocabulary) {
    for (const json& step : steps_of(normalizer, "normalizers")) {
        if (step.at("type") == "NFC")
            vocabulary.composes = true;
        else if (step.at("type") == "Prepend" && is_text(step.at("prepend"), space_sign) && !vocabulary.prepends_space)
            vocabulary.prepends_space = true;
        else if (replaces(step, " ", space_sign))
            vocabulary.marks_spaces = true;
        else
            refuse_step(step, "normalizer");
        allow_only(step, {"prepend", "pattern", "content"});
    }
}

void read_metaspace(const json& step, Vocabulary& vocabulary) {
    allow_only(step, {"replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
    const auto scheme = step.value("prepend_scheme", step.value("add_prefix_space", true) ? "always" : "never");
    if (!is_text(step.at("replacement"), space_sign) || !vocabulary.word_patterns.empty() ||
        (scheme != "always" && scheme != "first" && scheme != "never"))
        refuse_step(step, "pre-tokenizer");
    if (scheme != "never") vocabulary.leading_space = scheme == "first" ? LeadingSpace::first : LeadingSpace::all;
    if (step.value("split", true)) vocabulary.word_patterns.push_back(fmt::format("{0}[^{0}]*", space_sign));
}

void read_byte_level_step(const json& step, Vocabulary& vocabulary) {
    // The offsets that are trimmed are those of the tokens in the text, which Quern does not report.
    allow_only(step, {"add_prefix_space", "use_regex", "trim_offsets"});
    if (is_set(step, "add_prefix_space")) {
        if (!vocabulary.word_patterns.empty()) refuse_setting("add_prefix_space");
        vocabulary.leading_space = LeadingSpace::all;
    }
    if (step.value("use_regex", true)) vocabulary.word_patterns.emplace_back(patterns::gpt2);
}

/// A Split's regular expression, with the ends of lines spelt as in `pre_tokenizers`.
std::string expression_of(const json& pattern) {
    const bool is_literal = pattern.contains("String");
    std::string expression;
    for (const char byte : pattern.at(is_literal ? "String" : "Regex").get_ref<const std::string&>()) {
        if (is_literal && std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos)
            expression += '\\';
        expression += byte == '\r' ? R"(\r)" : byte == '\n' ? R"(\n)" : std::string_view(&byte, 1);
    }
    return expression;
}

/// A step that cuts at the matches of `expression`.
void read_cutting(const json& step, const std::string& expression, Vocabulary& vocabulary) {
    constexpr std::array<std::string_view, 5> matching_everything{patterns::gpt2, patterns::llama3, patterns::qwen2,
                                                                  patterns::tekken, patterns::gpt4o};
    const auto behavior = step.value("behavior", "Isolated");
    const bool removes_nothing =
        behavior == "Removed" && is_set(step, "invert") && std::ranges::count(matching_everything, expression) > 0;
    if (behavior == "Isolated" || removes_nothing)
        vocabulary.word_patterns.push_back(expression);
    else if (behavior == "Contiguous")
        vocabulary.word_patterns.push_back(fmt::format("(?:{})+", expression));
    else
        refuse_step(step, "pre-tokenizer");
}

void read_pre_tokenizer(const json& pre_tokenizer, Vocabulary& vocabulary) {
    bool byte_level = false, marks_spaces = vocabulary.marks_spaces;
    for (const json& step : steps_of(pre_tokenizer, "pretokenizers")) {
        const auto type = step.at("type").get<std::string>();
        if (byte_level)
            throw UnsupportedSetting(fmt::format("the pre-tokenizer {} is not supported after ByteLevel", type));
        if (type == "ByteLevel") {
            byte_level = true;
            read_byte_level_step(step, vocabulary);
        } else if (type == "Metaspace") {
            marks_spaces = true;
            read_metaspace(step, vocabulary);
        } else if (type == "Digits") {
            allow_only(step, {"individual_digits"});
            vocabulary.word_patterns.push_back(std::string(patterns::digit) +
                                               (is_set(step, "individual_digits") ? "" : "+"));
        } else if (type == "Punctuation") {
            allow_only(step, {"behavior"});
            read_cutting(step, R"([\p{P}!-/:-@\[-`{-~])", vocabulary);
        } else if (type == "Split") {
            allow_only(step, {"pattern", "behavior", "invert"});
            const std::string expression = expression_of(step.at("pattern"));
            // Gemma's splits at spaces, when none are left.
            if (expression != " " || !marks_spaces || is_set(step, "invert"))
                read_cutting(step, expression, vocabulary);
        } else {
            refuse_step(step, "pre-tokenizer");
        }
    }
    if (byte_level == marks_spaces || (byte_level && vocabulary.prepends_space))
        throw UnsupportedSetting("it is neither byte-level BPE nor SentencePiece's BPE");
    vocabulary.alphabet = byte_level ? Alphabet::bytes : Alphabet::characters;
}

/// Only the template for a single text matters.
void read_template_processing(const json& step, Vocabulary& vocabulary) {
    allow_only(step, {"single", "pair", "special_tokens"});
    std::vector<Token> before, after;
    int texts = 0;
    for (const json& part : step.at("single")) {
        if (!part.contains("SpecialToken")) {
            ++texts;
            continue;
        }
        std::vector<Token>& side = texts == 0 ? before : after;
        const auto name = part.at("SpecialToken").at("id").get<std::string>();
        for (const json& id : step.at("special_tokens").at(name).at("ids")) {
            side.push_back(token_of(id));
            if (!vocabulary.has(side.back())) throw UnsupportedSetting("its post-processor adds a token that it lacks");
        }
        programs::check_limit(vocabulary.source, vocabulary.prefix.size() + before.size(), most_framing_tokens,
                              "tokens before each text");
        programs::check_limit(vocabulary.source, vocabulary.suffix.size() + after.size(), most_framing_tokens,
                              "tokens after each text");
    }
    if (texts != 1) refuse_step(step, "post-processor");
    vocabulary.prefix.insert(vocabulary.prefix.begin(), before.begin(), before.end());
    vocabulary.suffix.insert(vocabulary.suffix.end(), after.begin(), after.end());
}

void read_post_processor(const json& post_processor, Vocabulary& vocabulary) {
    for (const json& step : steps_of(post_processor, "processors")) {
        if (step.at("type") == "TemplateProcessing")
            read_template_processing(step, vocabulary);
        else if (step.at("type") != "ByteLevel")
            refuse_step(step, "post-processor");
    }
}

/// `Tokenizer::decode` undoes the alphabet, and an answer loses the space in front, so a decoder may do no more.
void check_decoder(const json& decoder) {
    for (const json& step : steps_of(decoder, "decoders")) {
        const json& type = step.at("type");
        const bool strips_a_space =
            type == "Strip" && step.at("content") == " " && step.at("start") <= 1 && step.at("stop") == 0;
        const bool unmarks_spaces =
            replaces(step, space_sign, " ") || (type == "Metaspace" && is_text(step.at("replacement"), space_sign));
        if (type != "ByteLevel" && type != "ByteFallback" && type != "Fuse" && !strips_a_space && !unmarks_spaces)
            refuse_step(step, "decoder");
    }
}

}  // namespace

const json& json_field(const json& object, const char* key) {
    static const json null;
    return object.contains(key) ? object[key] : null;
}

bool is_set(const json& object, const char* key) {
    const json& value = json_field(object, key);
    return !value.empty() && value != false && value != 0 && !is_text(value, "");
}

void require_unset(const json& object, std::initializer_list<const char*> keys) {
    for (const char* key : keys)
        if (is_set(object, key)) refuse_setting(key);
}

void read_added_token(const json& description, Token token, bool is_special, Vocabulary& vocabulary) {
    allow_only(description, {"id", "content", "special", "lstrip", "rstrip", "single_word", "normalized", "__type"});
    const auto spelling = description.at("content").get<std::string>();
    is_special = is_special || is_set(description, "special");
    vocabulary.entries[token] = {spelling, added_kind(spelling, is_special)};
    vocabulary.matching[token] = {.strips_before = is_set(description, "lstrip"),
                                  .strips_after = is_set(description, "rstrip"),
                                  .single_word = is_set(description, "single_word"),
                                  .normalized = description.value("normalized", !is_special)};
}

void read_tokenizer_json(const json& tokenizer, Vocabulary& vocabulary) {
    // transformers truncates and pads only when its caller asks.
    allow_only(tokenizer, {"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer",
                           "post_processor", "decoder", "model"});
    const json &model = tokenizer.at("model"), &added = json_field(tokenizer, "added_tokens");
    const auto type = model.value("type", "BPE");
    if (type != "BPE") throw UnsupportedSetting(fmt::format("it is a {} tokenizer, and only BPE is supported", type));
    read_normalizer(json_field(tokenizer, "normalizer"), vocabulary);
    read_pre_tokenizer(json_field(tokenizer, "pre_tokenizer"), vocabulary);
    const std::size_t listed = json_field(model, "vocab").size() + added.size();
    read_model(model, listed, vocabulary);
    for (const json& token : added)
        read_added_token(token, make_room_for(vocabulary, listed, token.at("id")), false, vocabulary);
    read_post_processor(json_field(tokenizer, "post_processor"), vocabulary);
    check_decoder(json_field(tokenizer, "decoder"));
}

}  // namespace quern::llm
