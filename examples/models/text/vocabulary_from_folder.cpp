// Reads the files of a Hugging Face folder that lie around tokenizer.json, as transformers does. That library passes
// over the keys that it does not know, and so does this. It also takes the prefix and suffix from tokenizer.json alone,
// whatever add_bos_token and add_eos_token say.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <quern/error.hpp>
#include <unordered_map>

#include "common/json_file.hpp"
#include "common/read_file.hpp"
#include "models/text/pre_tokenizers.hpp"
#include "models/text/tokenizer_json.hpp"

namespace quern::llm {
namespace {

using nlohmann::json;

std::int64_t id_of(const json& id, std::string_view key) {
    if (!id.is_number_integer()) throw UnsupportedSetting(fmt::format("its setting '{}' must hold token ids", key));
    return id.get<std::int64_t>();
}

/// One id, a list of them, or null.
std::vector<std::int64_t> ids_in(const json& object, const char* key) {
    std::vector<std::int64_t> ids;
    for (const json& id : json_field(object, key)) ids.push_back(id_of(id, key));
    return ids;
}

class FolderReader {
public:
    explicit FolderReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

    Vocabulary read() && {
        vocabulary_.source = (folder_ / "tokenizer.json").string();
        read_file("tokenizer.json", &FolderReader::read_tokenizer);
        read_if_present("chat_template.json", &FolderReader::read_chat_template);
        read_if_present("tokenizer_config.json", &FolderReader::read_tokenizer_config);
        if (!lists_added_tokens_) {
            read_if_present("added_tokens.json", &FolderReader::read_added_tokens_file);
            read_if_present("special_tokens_map.json", &FolderReader::read_special_tokens);
        }
        for (const char* name : {"eos_token", "eot_token", "eom_token"}) {
            if (vocabulary_.named_tokens.contains(name))
                vocabulary_.add_stops(std::array<std::int64_t, 1>{ids_.at(vocabulary_.named_tokens.at(name))});
        }
        read_if_present("generation_config.json", &FolderReader::read_generation_config);
        read_if_present("config.json", &FolderReader::read_model_config);
        if (const auto path = folder_ / "chat_template.jinja"; std::filesystem::exists(path))
            vocabulary_.chat_template = programs::read_text(path, most_template_bytes);
        // Llama's class finds its control tokens anywhere. Normalized, they would be found only after a space.
        for (auto& [token, matching] : vocabulary_.matching)
            if (is_class("Llama") && vocabulary_.prepends_space &&
                vocabulary_.entries[token].kind == TokenKind::control)
                matching.normalized = false;
        check_limits(vocabulary_);
        return std::move(vocabulary_);
    }

private:
    using Reading = void (FolderReader::*)(const json&);

    void read_file(const char* name, Reading reading) {
        path_ = (folder_ / name).string();
        try {
            const json contents = json::parse(programs::read_json_text(folder_ / name));
            if (!contents.is_object()) throw UnsupportedSetting("it is malformed: it is not a JSON object");
            (this->*reading)(contents);
        } catch (const json::exception& error) {
            throw FileError(fmt::format("{}: it is malformed: {}", path_, error.what()));
        } catch (const UnsupportedSetting& error) {
            throw FileError(fmt::format("{}: {}", path_, error.what()));
        }
    }

    void read_if_present(const char* name, Reading reading) {
        if (std::filesystem::exists(folder_ / name)) read_file(name, reading);
    }

    bool is_class(const std::string& family) const { return class_.starts_with(family + "Tokenizer"); }

    void read_tokenizer(const json& tokenizer) {
        read_tokenizer_json(tokenizer, vocabulary_);
        for (Token token = 0; vocabulary_.has(token); ++token)
            if (vocabulary_.entries[token].kind != TokenKind::unused) ids_[vocabulary_.entries[token].spelling] = token;
    }

    /// A spelling that tokenizer.json lacks gets the next id.
    Token token_spelt(const std::string& spelling) {
        const auto [found, is_new] = ids_.try_emplace(spelling, static_cast<Token>(vocabulary_.entries.size()));
        if (is_new) vocabulary_.entries.emplace_back();
        programs::check_limit(path_, vocabulary_.entries.size(), programs::most_json_entries, "tokens");
        return found->second;
    }

    /// A token is given as a string, or as an object that describes it. Returns its spelling.
    std::string add_special(const json& given) {
        const json description = given.is_string() ? json{{"content", given}} : given;
        auto spelling = description.at("content").get<std::string>();
        if (spelling.empty()) return spelling;
        const Token token = token_spelt(spelling);
        if (!vocabulary_.matching.contains(token)) read_added_token(description, token, true, vocabulary_);
        return spelling;
    }

    void name_token(const std::string& name, const json& given) {
        vocabulary_.named_tokens.erase(name);
        mentions_bos_ |= name == "bos_token";
        mentions_eos_ |= name == "eos_token";
        const std::string spelling = given.is_null() ? "" : add_special(given);
        if (spelling.empty()) return;
        vocabulary_.named_tokens[name] = spelling;
        vocabulary_.entries[ids_.at(spelling)].kind = TokenKind::control;
    }

    void read_special_tokens(const json& config) {
        // Those that are new get their ids in this order.
        for (const char* name :
             {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
            if (config.contains(name)) name_token(name, config[name]);
        for (const auto& [name, given] : config.get_ref<const json::object_t&>())
            if (name.ends_with("_token") && (given.is_string() || given.contains("content"))) name_token(name, given);
        for (const char* key : {"extra_special_tokens", "additional_special_tokens", "model_specific_special_tokens"}) {
            const json& tokens = json_field(config, key);
            for (const auto& item : tokens.items()) {
                if (tokens.is_object())
                    name_token(item.key(), item.value());
                else
                    add_special(item.value());
            }
        }
    }

    /// Tokens that are new get their ids in the order of those that they claim.
    void add_tokens(const std::multimap<std::int64_t, json>& descriptions) {
        for (const auto& [id, description] : descriptions) {
            const auto spelling = description.at("content").get<std::string>();
            if (!spelling.empty()) read_added_token(description, token_spelt(spelling), false, vocabulary_);
        }
    }

    void read_added_tokens_file(const json& ids) {
        std::multimap<std::int64_t, json> descriptions;
        for (const auto& [spelling, id] : ids.get_ref<const json::object_t&>()) {
            if (ids_.contains(spelling) && vocabulary_.matching.contains(ids_.at(spelling))) continue;
            descriptions.emplace(id_of(id, spelling), json{{"content", spelling}});
        }
        add_tokens(descriptions);
    }

    /// These classes build their pre-tokenizer anew with the setting, and others pass over it.
    void read_prefix_space(const json& config) {
        const json& wanted = json_field(config, "add_prefix_space");
        const bool by_bytes = vocabulary_.alphabet == Alphabet::bytes;
        if (!wanted.is_boolean() || wanted == vocabulary_.adds_spaces() ||
            !(by_bytes ? is_class("GPT2") || is_class("Qwen2") : is_class("Llama")))
            return;
        if (wanted == true && by_bytes && vocabulary_.word_patterns != std::vector<std::string>{patterns::gpt2})
            require_unset(config, {"add_prefix_space"});
        vocabulary_.prepends_space = false;
        vocabulary_.leading_space = wanted == false                        ? LeadingSpace::none
                                    : by_bytes || is_set(config, "legacy") ? LeadingSpace::all
                                                                           : LeadingSpace::first;
    }

    void read_tokenizer_config(const json& config) {
        require_unset(config, {"split_special_tokens", "fast_tokenizer_files"});
        if (vocabulary_.word_patterns != std::vector<std::string>{patterns::tekken})
            require_unset(config, {"fix_mistral_regex"});
        if (is_set(config, "tokenizer_class")) class_ = config["tokenizer_class"].get<std::string>();
        read_prefix_space(config);

        lists_added_tokens_ = config.contains("added_tokens_decoder");
        std::multimap<std::int64_t, json> descriptions;
        for (const auto& item : json_field(config, "added_tokens_decoder").items())
            descriptions.emplace(id_of(json::parse(item.key()), "added_tokens_decoder"), item.value());
        add_tokens(descriptions);
        read_special_tokens(config);
        read_chat_template(config);
    }

    /// One template, or several with names, as a list or an object.
    void read_chat_template(const json& config) {
        const json& templates = json_field(config, "chat_template");
        if (templates.is_null()) return;
        if (!templates.is_array()) {
            vocabulary_.chat_template =
                templates.is_object() ? templates.value("default", "") : templates.get<std::string>();
            return;
        }
        for (const json& named : templates)
            if (named.at("name") == "default") vocabulary_.chat_template = named.at("template").get<std::string>();
    }

    void bar(const std::vector<std::int64_t>& ids, std::vector<Token>& barred) const {
        for (const std::int64_t id : ids)
            if (vocabulary_.has(id)) barred.push_back(static_cast<Token>(id));
    }

    /// How an answer is sampled, and how long it may be, is left to the flags.
    void read_generation_config(const json& config) {
        const std::vector<std::int64_t> ends = ids_in(config, "eos_token_id");
        vocabulary_.add_stops(ends);
        generation_names_ends_ = !ends.empty();
        AnswerRules& rules = vocabulary_.answer_rules;
        const auto refuse = [&](const char* key) {
            rules.refusal = fmt::format("{}: its setting '{}' is not supported", path_, key);
        };
        bar(ids_in(config, "suppress_tokens"), rules.barred);
        bar(ids_in(config, "begin_suppress_tokens"), rules.barred_first);
        for (const json& word : json_field(config, "bad_words_ids")) {
            if (word.size() != 1)
                refuse("bad_words_ids");
            else if (const std::int64_t id = id_of(word.front(), "bad_words_ids");
                     std::ranges::count(vocabulary_.stops, id) == 0)
                bar({id}, rules.barred);
        }
        for (const json& text : json_field(config, "stop_strings")) rules.stop_texts.push_back(text.get<std::string>());
        for (const char* key :
             {"sequence_bias", "force_words_ids", "forced_decoder_ids", "constraints", "token_healing"})
            if (is_set(config, key)) refuse(key);
        if (!json_field(config, "forced_bos_token_id").is_null()) refuse("forced_bos_token_id");
    }

    /// A class of transformers has its own BOS and EOS for a folder that leaves them out, as GPT-2's does.
    void name_from_config(const json& config, const std::string& name) {
        const std::vector<std::int64_t> ids = ids_in(config, (name + "_id").c_str());
        if (class_ == "PreTrainedTokenizerFast" || class_ == "TokenizersBackend" || ids.empty() ||
            !vocabulary_.has(ids.front()))
            return;
        const VocabularyEntry& entry = vocabulary_.entries[ids.front()];
        if (entry.kind == TokenKind::control) vocabulary_.named_tokens.emplace(name, entry.spelling);
    }

    /// transformers passes over config.json's ends if generation_config.json has its own, so they may be left from
    /// another vocabulary, and would then cut answers at some letter or word.
    bool is_stale_end(std::int64_t id) const {
        return generation_names_ends_ && vocabulary_.has(id) && !vocabulary_.matching.contains(static_cast<Token>(id));
    }

    void read_model_config(const json& config) {
        for (const json* part : {&config, &json_field(config, "text_config")}) {
            std::vector<std::int64_t> ends = ids_in(*part, "eos_token_id");
            std::erase_if(ends, [this](std::int64_t id) { return is_stale_end(id); });
            vocabulary_.add_stops(ends);
            if (!mentions_bos_) name_from_config(*part, "bos_token");
            if (!mentions_eos_) name_from_config(*part, "eos_token");
        }
    }

    std::filesystem::path folder_;
    /// The file that is being read.
    std::string path_;
    Vocabulary vocabulary_;
    std::unordered_map<std::string, Token> ids_;
    /// The tokenizer's class in transformers.
    std::string class_;
    /// Where tokenizer_config.json does, two older files are not read.
    bool lists_added_tokens_ = false;
    bool mentions_bos_ = false, mentions_eos_ = false;
    bool generation_names_ends_ = false;
};

}  // namespace

Vocabulary read_folder_vocabulary(const std::filesystem::path& folder) { return FolderReader(folder).read(); }

}  // namespace quern::llm
