#include "whisper/grammar.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <quern/error.hpp>

#include "common/json_file.hpp"
#include "common/strings.hpp"
#include "models/files/settings.hpp"

namespace quern::whisper {
namespace {

using nlohmann::json;

void ban(std::span<float> logits) { std::ranges::fill(logits, impossible); }

void keep_segments_whole(const Grammar& grammar, std::span<float> logits, std::span<const Token> chosen) {
    const auto is_timestamp = [&](Token token) { return grammar.is_timestamp(token); };
    const std::span words = logits.first(grammar.no_timestamps + 1), times = logits.subspan(words.size());
    logits[grammar.no_timestamps] = impossible;
    if (chosen.empty()) {
        ban(words);
        ban(times.subspan(std::min(grammar.latest_start + 1, std::ssize(times))));
        return;
    }

    const bool after_text = chosen.size() > 1 && !is_timestamp(chosen[chosen.size() - 2]);
    const bool closed = is_timestamp(chosen.back()) && after_text;
    if (closed) ban(logits.first(grammar.end));
    if (is_timestamp(chosen.back()) && !closed) ban(times);
    // A segment may begin when the last one ended, but must itself take time.
    if (const auto last = std::find_if(chosen.rbegin(), chosen.rend(), is_timestamp); last != chosen.rend())
        ban(times.first(*last - words.size() + (closed ? 0 : 1)));

    // Timestamps near each other share their probability, so together they compete with the best word.
    const float best_word = std::ranges::max(words);
    double odds = 0;
    for (const float logit : times) odds += logit == impossible ? 0 : std::exp(double{logit} - best_word);
    if (odds > 1) ban(words);
}

/// The settings by which transformers changes the logits, and the value at which each does nothing. Its other settings
/// steer only its own search.
void refuse_changes_to_logits(const json& file, const std::filesystem::path& path) {
    const json neutral{{"bad_words_ids", nullptr},
                       {"encoder_no_repeat_ngram_size", 0},
                       {"encoder_repetition_penalty", 1},
                       {"exponential_decay_length_penalty", nullptr},
                       {"force_words_ids", nullptr},
                       {"forced_bos_token_id", nullptr},
                       {"forced_eos_token_id", nullptr},
                       {"guidance_scale", 1},
                       {"min_length", 0},
                       {"min_new_tokens", 0},
                       {"no_repeat_ngram_size", 0},
                       {"repetition_penalty", 1},
                       {"sequence_bias", nullptr},
                       {"stop_strings", nullptr},
                       {"watermarking_config", nullptr}};
    for (const auto& [key, nothing] : neutral.items())
        if (const json value = file.value(key, json()); !value.empty() && value != nothing)
            throw FileError(fmt::format("{}: '{}' is {}, but only {} is supported", path.string(), key, value.dump(),
                                        nothing.dump()));
}

/// Older files give the language and the task as pairs of a place and a token.
void read_forced_tokens(Grammar& grammar, const json& file, const std::filesystem::path& path) {
    for (const json& pair : file.value("forced_decoder_ids", json())) {
        const json& token = pair.is_array() && pair.size() == 2 ? pair[1] : pair;
        const auto is_it = [&](const auto& entry) { return token == entry.second; };
        if (const auto language = std::ranges::find_if(grammar.languages, is_it); language != grammar.languages.end())
            grammar.usual_language = language->first;
        else if (const auto task = std::ranges::find_if(grammar.tasks, is_it); task != grammar.tasks.end())
            grammar.usually_translates = task->first == "translate";
        else if (!token.is_null() && token != grammar.no_timestamps)
            throw FileError(fmt::format("{}: 'forced_decoder_ids' has {}, but only a language and a task are supported",
                                        path.string(), pair.dump()));
    }
}

void read_usual_task(Grammar& grammar, const llm::Settings& settings) {
    grammar.usual_language = language_code(settings.get_or<std::string>("language", ""));
    if (!grammar.usual_language.empty() && !grammar.languages.contains(grammar.usual_language))
        settings.refuse("language", "the model has no such language");
    const auto task = settings.get_or<std::string>("task", "transcribe");
    if (!grammar.tasks.contains(task)) settings.refuse("task", "must be transcribe or translate");
    grammar.usually_translates = task == "translate";
}

/// The names that a fine-tuned model's settings may hold.
constexpr std::string_view language_codes =
    ",afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az,bashkir=ba,basque=eu,"
    "belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my,cantonese=yue,castilian=es,catalan=ca,"
    "chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl,english=en,estonian=et,faroese=fo,finnish=fi,flemish=nl,"
    "french=fr,galician=gl,georgian=ka,german=de,greek=el,gujarati=gu,haitian=ht,haitian creole=ht,hausa=ha,"
    "hawaiian=haw,hebrew=he,hindi=hi,hungarian=hu,icelandic=is,indonesian=id,italian=it,japanese=ja,javanese=jw,"
    "kannada=kn,kazakh=kk,khmer=km,korean=ko,lao=lo,latin=la,latvian=lv,letzeburgesch=lb,lingala=ln,lithuanian=lt,"
    "luxembourgish=lb,macedonian=mk,malagasy=mg,malay=ms,malayalam=ml,maltese=mt,mandarin=zh,maori=mi,marathi=mr,"
    "moldavian=ro,moldovan=ro,mongolian=mn,myanmar=my,nepali=ne,norwegian=no,nynorsk=nn,occitan=oc,panjabi=pa,"
    "pashto=ps,persian=fa,polish=pl,portuguese=pt,punjabi=pa,pushto=ps,romanian=ro,russian=ru,sanskrit=sa,"
    "serbian=sr,shona=sn,sindhi=sd,sinhala=si,sinhalese=si,slovak=sk,slovenian=sl,somali=so,spanish=es,sundanese=su,"
    "swahili=sw,swedish=sv,tagalog=tl,tajik=tg,tamil=ta,tatar=tt,telugu=te,thai=th,tibetan=bo,turkish=tr,"
    "turkmen=tk,ukrainian=uk,urdu=ur,uzbek=uz,valencian=ca,vietnamese=vi,welsh=cy,yiddish=yi,yoruba=yo,";

}  // namespace

Grammar Grammar::open(const std::filesystem::path& folder, std::int64_t vocabulary) {
    const std::filesystem::path path = folder / "generation_config.json";
    const Metadata file = llm::read_config_json(path);
    const llm::Settings settings(file);
    const auto checked = [&](const std::string& key, std::int64_t token) {
        if (token < 0 || token >= vocabulary) settings.refuse(key, fmt::format("the model has {} tokens", vocabulary));
        return static_cast<Token>(token);
    };
    const auto token = [&](const std::string& key) { return checked(key, file.get<std::int64_t>(key)); };
    const auto tokens = [&](const std::string& key) {
        std::vector<Token> list;
        for (const std::int64_t entry : settings.get_or<std::vector<std::int64_t>>(key, {}))
            list.push_back(checked(key, entry));
        return list;
    };

    Grammar grammar{.start = token("decoder_start_token_id"),
                    .end = token("eos_token_id"),
                    .no_timestamps = token("no_timestamps_token_id"),
                    .banned = tokens("suppress_tokens"),
                    .banned_first = tokens("begin_suppress_tokens"),
                    .latest_start = std::clamp<std::int64_t>(settings.get_or("max_initial_timestamp_index", vocabulary),
                                                             0, vocabulary)};
    if (grammar.no_timestamps <= grammar.end || grammar.no_timestamps + 1 == vocabulary)
        settings.refuse("no_timestamps_token_id", "must lie between the end of text and the timestamps");
    constexpr std::string_view language = "lang_to_id.<|";
    for (const auto& [key, item] : file.items())
        if (key.starts_with(language) && key.ends_with("|>") && settings.get_or("is_multilingual", true))
            grammar.languages[key.substr(language.size(), key.size() - language.size() - 2)] = token(key);
    if (grammar.languages.empty()) {
        settings.require("is_multilingual", false);
    } else {
        for (const std::string task : {"transcribe", "translate"}) grammar.tasks[task] = token("task_to_id." + task);
        read_usual_task(grammar, settings);
    }

    // These may hold lists of lists, which settings leave out.
    const json whole = json::parse(programs::read_json_text(path));
    refuse_changes_to_logits(whole, path);
    if (!settings.contains("language") && !settings.contains("task")) read_forced_tokens(grammar, whole, path);
    return grammar;
}

void Grammar::restrict(std::span<float> logits, std::span<const Token> chosen) const {
    for (const Token token : banned) logits[token] = impossible;
    if (chosen.empty())
        for (const Token token : banned_first) logits[token] = impossible;
    keep_segments_whole(*this, logits, chosen);
}

std::string language_code(std::string_view language) {
    if (language.starts_with("<|") && language.ends_with("|>")) language = language.substr(2, language.size() - 4);
    std::string name = programs::lower_case(language);
    const std::size_t entry = language_codes.find(',' + name + '=');
    if (entry == std::string_view::npos) return name;
    const std::string_view rest = language_codes.substr(entry + name.size() + 2);
    return std::string(rest.substr(0, rest.find(',')));
}

}  // namespace quern::whisper
