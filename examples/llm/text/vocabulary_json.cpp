// Reads the tokenizer of a Hugging Face folder. A setting that would change the tokens, and is not implemented, is an
// error: a model fed the wrong tokens only answers badly, and nobody would know why.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <quern/error.hpp>

#include "common/json_file.hpp"
#include "common/read_file.hpp"
#include "common/text_file.hpp"
#include "llm/text/vocabulary.hpp"

namespace quern::llm {
namespace {

using nlohmann::json;
namespace fs = std::filesystem;

class Unsupported : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Null if it is missing.
const json& field(const json& object, const char* key) {
    static const json null;
    return object.contains(key) ? object[key] : null;
}

void require_unset(const json& object, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
        const json& value = field(object, key);
        if (!value.is_null() && value != false && value != 0 && value != "") {
            throw Unsupported(fmt::format("its setting '{}' is not supported", key));
        }
    }
}

Token token_of(const json& id) {
    if (!id.is_number_integer() || id < 0 || id.get<std::uint64_t>() >= programs::most_json_entries)
        throw Unsupported(fmt::format("a token's id is not a whole number below {}", programs::most_json_entries));
    return id.get<Token>();
}

/// Ids may leave gaps, but one far beyond the `listed` tokens would take memory that the file's size does not bear out.
void add_entry(Vocabulary& vocabulary, std::size_t listed, const json& id, VocabularyEntry entry) {
    const auto index = static_cast<std::size_t>(token_of(id));
    if (index >= 2 * listed + 4096)
        throw Unsupported(fmt::format("a token's id is {}, but it lists only {} tokens", index, listed));
    if (index >= vocabulary.entries.size()) vocabulary.entries.resize(index + 1);
    vocabulary.entries[index] = std::move(entry);
}

/// The steps of a stage that is null, one step, or a Sequence with its steps under `list_key`.
std::span<const json> steps_of(const json& stage, const char* list_key) {
    if (stage.is_null()) return {};
    if (stage.at("type") == "Sequence") return stage.at(list_key).get_ref<const json::array_t&>();
    return {&stage, 1};
}

bool matches_a_space(const json& step) { return field(step.at("pattern"), "String") == " "; }

void read_model(const json& model, std::size_t listed, Vocabulary& vocabulary) {
    const auto type = model.value("type", "BPE");
    if (type != "BPE") throw Unsupported(fmt::format("it is a {} tokenizer, and only BPE is supported", type));
    require_unset(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});
    const bool byte_fallback = field(model, "byte_fallback") == true;
    vocabulary.alphabet = byte_fallback ? Alphabet::characters : Alphabet::bytes;
    vocabulary.prefer_whole_words = field(model, "ignore_merges") == true;
    for (const auto& [spelling, id] : model.at("vocab").get_ref<const json::object_t&>()) {
        add_entry(vocabulary, listed, id,
                  {spelling, byte_fallback && byte_named(spelling) ? TokenKind::byte : TokenKind::ordinary});
    }
    for (const json& merge : model.at("merges")) {
        vocabulary.merges.push_back(merge.is_string()
                                        ? merge.get<std::string>()
                                        : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>());
    }
}

/// Returns whether it writes spaces as `space_sign`.
bool read_normalizer(const json& normalizer, Vocabulary& vocabulary) {
    bool marks_spaces = false;
    for (const json& step : steps_of(normalizer, "normalizers")) {
        const auto type = step.at("type").get<std::string>();
        if (type == "NFC")
            vocabulary.composes = true;
        else if (type == "Prepend" && step.at("prepend") == std::string(space_sign))
            vocabulary.space_at_start = vocabulary.space_after_added = LeadingSpace::always;
        else if (type == "Replace" && matches_a_space(step) && step.at("content") == std::string(space_sign))
            marks_spaces = true;
        else
            throw Unsupported(fmt::format("its {} normalizer is not supported", type));
    }
    return marks_spaces;
}

void read_metaspace(const json& step, Vocabulary& vocabulary) {
    const auto scheme = step.value("prepend_scheme", step.value("add_prefix_space", true) ? "always" : "never");
    if (scheme != "never") vocabulary.space_at_start = std::max(vocabulary.space_at_start, LeadingSpace::if_missing);
    if (scheme == "always")
        vocabulary.space_after_added = std::max(vocabulary.space_after_added, LeadingSpace::if_missing);
    if (step.value("split", true)) vocabulary.word_patterns.push_back(fmt::format("{0}[^{0}]*", space_sign));
}

void read_pre_tokenizer(const json& pre_tokenizer, bool marks_spaces, Vocabulary& vocabulary) {
    std::vector<std::string>& word_patterns = vocabulary.word_patterns;
    bool byte_level = false;
    for (const json& step : steps_of(pre_tokenizer, "pretokenizers")) {
        const auto type = step.at("type").get<std::string>();
        if (byte_level) throw Unsupported(fmt::format("the pre-tokenizer {} is not supported after ByteLevel", type));
        require_unset(step, {"invert"});
        // Gemma's splits at spaces, when none are left.
        if (type == "Split" && marks_spaces && matches_a_space(step)) continue;
        if (type == "ByteLevel") {
            require_unset(step, {"add_prefix_space"});
            byte_level = true;
            if (step.value("use_regex", true)) word_patterns.emplace_back(patterns::gpt2);
        } else if (type == "Metaspace" && step.at("replacement") == std::string(space_sign)) {
            marks_spaces = true;
            read_metaspace(step, vocabulary);
        } else if (type == "Digits") {
            word_patterns.push_back(std::string(patterns::digit) + (step.value("individual_digits", false) ? "" : "+"));
        } else if (type == "Split" && step.at("behavior") == "Isolated" && step.at("pattern").contains("Regex")) {
            word_patterns.push_back(step.at("pattern").at("Regex").get<std::string>());
        } else {
            throw Unsupported(fmt::format("its {} pre-tokenizer is not supported", type));
        }
    }
    if (byte_level == marks_spaces || byte_level != (vocabulary.alphabet == Alphabet::bytes))
        throw Unsupported("it is neither byte-level BPE nor SentencePiece's BPE with byte fallback");
}

std::vector<Token> read_prefix(const json& post_processor, const std::string& source) {
    std::vector<Token> prefix;
    for (const json& step : steps_of(post_processor, "processors")) {
        const auto type = step.at("type").get<std::string>();
        if (type == "ByteLevel") continue;
        if (type != "TemplateProcessing")
            throw Unsupported(fmt::format("its {} post-processor is not supported", type));
        for (const json& part : step.at("single")) {
            if (!part.contains("SpecialToken")) break;
            const auto name = part.at("SpecialToken").at("id").get<std::string>();
            for (const json& id : step.at("special_tokens").at(name).at("ids")) prefix.push_back(token_of(id));
            programs::check_limit(source, prefix.size(), most_prefix_tokens, "tokens before each text");
        }
    }
    return prefix;
}

void read_tokenizer(const json& tokenizer, Vocabulary& vocabulary) {
    const json &model = tokenizer.at("model"), &added = field(tokenizer, "added_tokens");
    const std::size_t listed = field(model, "vocab").size() + added.size();
    read_model(model, listed, vocabulary);
    for (const json& token : added) {
        require_unset(token, {"single_word", "lstrip", "rstrip"});
        const auto spelling = token.at("content").get<std::string>();
        add_entry(vocabulary, listed, token.at("id"), {spelling, added_kind(spelling, token.value("special", false))});
    }
    const bool marks_spaces = read_normalizer(field(tokenizer, "normalizer"), vocabulary);
    read_pre_tokenizer(field(tokenizer, "pre_tokenizer"), marks_spaces, vocabulary);
    vocabulary.prefix = read_prefix(field(tokenizer, "post_processor"), vocabulary.source);
    for (const Token token : vocabulary.prefix)
        if (token >= std::ssize(vocabulary.entries)) throw Unsupported("its post-processor adds a token that it lacks");
}

/// A token is named by a string, or by an object that holds one.
std::optional<Token> token_spelt(const json& name, const Vocabulary& vocabulary) {
    if (name.is_null()) return std::nullopt;
    const auto spelling = (name.is_object() ? name.at("content") : name).get<std::string>();
    const auto entry = std::ranges::find(vocabulary.entries, spelling, &VocabularyEntry::spelling);
    if (entry == vocabulary.entries.end()) return std::nullopt;
    return static_cast<Token>(entry - vocabulary.entries.begin());
}

void read_chat_template(const json& config, Vocabulary& vocabulary) {
    const json& templates = field(config, "chat_template");
    if (templates.is_string()) {
        vocabulary.chat_template = templates.get<std::string>();
    } else {
        for (const json& named : templates) {
            if (named.at("name") == "default") vocabulary.chat_template = named.at("template").get<std::string>();
        }
    }
}

void read_tokenizer_config(const json& config, Vocabulary& vocabulary) {
    read_chat_template(config, vocabulary);
    vocabulary.begin = token_spelt(field(config, "bos_token"), vocabulary);
    vocabulary.end = token_spelt(field(config, "eos_token"), vocabulary);
    if (vocabulary.end) vocabulary.stops.push_back(*vocabulary.end);
}

void read_stops(const json& config, Vocabulary& vocabulary) {
    // One id iterates as a list of one, and null as an empty list.
    for (const json& id : field(config, "eos_token_id"))
        if (id >= 0 && id < vocabulary.entries.size()) vocabulary.stops.push_back(token_of(id));
}

void read_json(const fs::path& path, void (*read)(const json&, Vocabulary&), Vocabulary& vocabulary) {
    try {
        read(json::parse(programs::read_json_text(path)), vocabulary);
    } catch (const json::exception& error) {
        throw FileError(fmt::format("{}: it is malformed: {}", path.string(), error.what()));
    } catch (const Unsupported& error) {
        throw FileError(fmt::format("{}: {}", path.string(), error.what()));
    }
}

}  // namespace

Vocabulary read_folder_vocabulary(const fs::path& folder) {
    Vocabulary vocabulary{.source = (folder / "tokenizer.json").string()};
    read_json(vocabulary.source, read_tokenizer, vocabulary);
    for (const auto& [name, read] :
         {std::pair{"tokenizer_config.json", &read_tokenizer_config}, std::pair{"generation_config.json", &read_stops},
          std::pair{"config.json", &read_stops}, std::pair{"chat_template.json", &read_chat_template}}) {
        if (fs::exists(folder / name)) read_json(folder / name, read, vocabulary);
    }
    if (const fs::path path = folder / "chat_template.jinja"; fs::exists(path))
        vocabulary.chat_template = programs::read_text(path, most_template_bytes);
    if (!vocabulary.begin && !vocabulary.prefix.empty()) vocabulary.begin = vocabulary.prefix.front();
    if (!vocabulary.end && !vocabulary.stops.empty()) vocabulary.end = vocabulary.stops.front();
    if (vocabulary.begin) vocabulary.named_tokens["bos_token"] = vocabulary.entries[*vocabulary.begin].spelling;
    if (vocabulary.end) vocabulary.named_tokens["eos_token"] = vocabulary.entries[*vocabulary.end].spelling;
    check_limits(vocabulary);
    return vocabulary;
}

}  // namespace quern::llm
