#include "llm/text/chat_template.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <quern/error.hpp>

#include "common/utf8.hpp"

namespace quern::llm {

/// What a template can be asked, without running it. In an unnamed namespace it would crash g++ 13.
struct Dialect {
    std::string_view source;
    /// The spelling of eos_token.
    std::string_view end;

    bool has(std::string_view part) const { return source.find(part) != std::string_view::npos; }
    /// Whether a string literal is exactly `text`.
    bool spells(std::string_view text) const {
        return has(fmt::format("'{}'", text)) || has(fmt::format("\"{}\"", text));
    }
    /// The first text between `opening` and `closing` that is written out in full, and not made from variables.
    std::optional<std::string> literal_between(std::string_view opening, std::string_view closing) const {
        for (std::size_t at = 0; (at = source.find(opening, at)) != std::string_view::npos;) {
            at += opening.size();
            const std::size_t end = source.find(closing, at);
            if (end == std::string_view::npos) break;
            const std::string_view text = source.substr(at, end - at);
            const std::size_t last_mark = text.find_last_of("{}+~");
            if (last_mark == std::string_view::npos) return std::string(text);
            at += last_mark;
        }
        return std::nullopt;
    }
};

namespace {

std::string unescaped(std::string_view source) {
    std::string text;
    for (std::size_t i = 0; i < source.size(); ++i) {
        const bool escaped = source[i] == '\\' && i + 1 < source.size();
        if (escaped) ++i;
        text += escaped && source[i] == 'n' ? '\n' : source[i];
    }
    return text;
}

/// As Jinja's `trim`, which knows all of Unicode's spaces.
std::string_view trimmed(std::string_view text) {
    constexpr std::u32string_view spaces = U"\t\n\v\f\r\x1C\x1D\x1E\x1F \x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
    if (programs::find_invalid_utf8(text)) return text;
    std::size_t first = text.size(), end = text.size();
    for (std::string_view rest = text; !rest.empty();) {
        const std::size_t at = text.size() - rest.size();
        const char32_t character = programs::take_character(rest);
        if (spaces.find(character) != std::u32string_view::npos || (character >= 0x2000 && character <= 0x200A))
            continue;
        first = std::min(first, at);
        end = text.size() - rest.size();
    }
    return text.substr(first, end - first);
}

std::string_view without_thoughts(std::string_view answer) {
    constexpr std::string_view closing = "</think>";
    const std::size_t at = answer.rfind(closing);
    if (at == std::string_view::npos) return answer;
    return answer.substr(std::min(answer.find_first_not_of('\n', at + closing.size()), answer.size()));
}

void write_chatml(const Dialect& dialect, const Conversation& chat, Prompt& prompt) {
    const bool trims = dialect.has("'] | trim") || dialect.has("']|trim");
    const auto turn = [&](std::string_view role, std::string_view text) {
        prompt.markup("<|im_start|>").markup(role).markup("\n").plain(trims ? trimmed(text) : text);
        prompt.markup("<|im_end|>\n");
    };
    if (const auto system = chat.system ? chat.system : dialect.literal_between("<|im_start|>system\n", "<|im_end|>"))
        turn("system", *system);
    for (const auto& [question, answer] : chat.history) {
        turn("user", question);
        turn("assistant", dialect.has("split('</think>')") ? without_thoughts(answer) : answer);
    }
    turn("user", chat.question);
    constexpr std::string_view thinking = "<|im_start|>assistant\n<think>\n";
    prompt.markup(dialect.spells(thinking) ? thinking : "<|im_start|>assistant\n");
}

std::string today() {
    const std::time_t now = std::time(nullptr);
    std::tm date{};
    std::array<char, 32> text{};
    std::strftime(text.data(), text.size(), "%d %b %Y", localtime_r(&now, &date));
    return text.data();
}

void write_llama3(const Dialect& dialect, const Conversation& chat, Prompt& prompt) {
    const auto header = [&](std::string_view role) -> Prompt& {
        return prompt.markup("<|start_header_id|>").markup(role).markup("<|end_header_id|>\n\n");
    };
    // Llama 3.1 always has a system turn with a fixed date, and 3.2 puts today's there.
    constexpr std::string_view cutoff = "Cutting Knowledge Date: December 2023\n";
    if (chat.system || dialect.has(cutoff)) {
        header("system");
        if (dialect.has(cutoff))
            prompt.plain(
                fmt::format("{}Today Date: {}\n\n", cutoff, dialect.has("strftime_now") ? today() : "26 Jul 2024"));
        prompt.plain(trimmed(chat.system.value_or(""))).markup("<|eot_id|>");
    }
    for (const auto& [question, answer] : chat.history) {
        header("user").plain(trimmed(question)).markup("<|eot_id|>");
        header("assistant").plain(trimmed(answer)).markup("<|eot_id|>");
    }
    header("user").plain(trimmed(chat.question)).markup("<|eot_id|>");
    header("assistant");
}

/// Mistral's versions differ in their spaces, and in where the system prompt goes.
void write_mistral(const Dialect& dialect, const Conversation& chat, Prompt& prompt) {
    const std::string_view opening = dialect.spells(" [INST] ") ? " [INST] "
                                     : dialect.has("[INST] ")   ? "[INST] "
                                                                : "[INST]";
    const std::string_view closing = dialect.spells(" [/INST]") ? " [/INST]" : "[/INST]";
    const bool spaced_answers = dialect.has("' ' + message") || dialect.has("\" \" + message");
    const bool trims_answers = dialect.has("|trim + eos_token");
    const bool system_apart = dialect.has("[SYSTEM_PROMPT]");
    const std::size_t system_turn = dialect.has("loop.last and system_message") ? chat.history.size() : 0;

    if (chat.system && system_apart) {
        prompt.markup(dialect.has("[SYSTEM_PROMPT] ") ? "[SYSTEM_PROMPT] " : "[SYSTEM_PROMPT]");
        prompt.plain(*chat.system).markup("[/SYSTEM_PROMPT]");
    }
    for (std::size_t turn = 0; turn <= chat.history.size(); ++turn) {
        const bool is_last = turn == chat.history.size();
        prompt.markup(opening);
        if (chat.system && !system_apart && turn == system_turn) prompt.plain(*chat.system).plain("\n\n");
        prompt.plain(is_last ? chat.question : chat.history[turn].question).markup(closing);
        if (is_last) break;
        const std::string_view answer = chat.history[turn].answer;
        prompt.plain(spaced_answers ? " " : "").plain(trims_answers ? trimmed(answer) : answer).markup(dialect.end);
        if (dialect.has("eos_token + ' '")) prompt.plain(" ");
    }
}

/// Gemma has no system turn, so the first question begins with it.
void write_gemma(const Dialect& /*dialect*/, const Conversation& chat, Prompt& prompt) {
    std::string preface = chat.system ? *chat.system + "\n\n" : "";
    const auto ask = [&](std::string_view question) {
        prompt.markup("<start_of_turn>user\n").plain(preface).plain(trimmed(question));
        prompt.markup("<end_of_turn>\n<start_of_turn>model\n");
        preface.clear();
    };
    for (const auto& [question, answer] : chat.history) {
        ask(question);
        prompt.plain(trimmed(answer)).markup("<end_of_turn>\n");
    }
    ask(chat.question);
}

}  // namespace

struct ChatTemplate::Family {
    std::string_view name;
    /// What its templates hold, and what only those of a look-alike do.
    std::string_view marker, foreign_marker;
    std::string_view end_of_turn;
    void (*write)(const Dialect&, const Conversation&, Prompt&);
};

namespace {

constexpr std::array<ChatTemplate::Family, 4> chat_families{
    {{"chatml", "<|im_start|>", "<|im_sep|>", "<|im_end|>", write_chatml},
     {"llama3", "<|start_header_id|>", ">>>", "<|eot_id|>", write_llama3},
     {"mistral", "[INST]", "<<SYS>>", "</s>", write_mistral},
     {"gemma", "<start_of_turn>", "<start_function_call>", "<end_of_turn>", write_gemma}}};

const ChatTemplate::Family& family_of(const Vocabulary& vocabulary, std::string_view name) {
    const Dialect dialect{vocabulary.chat_template, ""};
    for (const ChatTemplate::Family& family : chat_families) {
        if (name.empty() ? dialect.has(family.marker) && !dialect.has(family.foreign_marker) : family.name == name)
            return family;
    }
    if (!name.empty())
        throw ArgumentError(fmt::format("there is no chat template '{}'; choose {}", name, ChatTemplate::family_names));
    throw FileError(fmt::format("{}: {}; choose {} with --template, or write the prompt out for `generate --raw`",
                                vocabulary.source,
                                dialect.source.empty() ? "it has no chat template" : "its chat template is unknown",
                                ChatTemplate::family_names));
}

}  // namespace

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, std::string_view family)
    : tokenizer_(tokenizer),
      family_(&family_of(tokenizer.vocabulary(), family)),
      source_(family.empty() ? unescaped(tokenizer.vocabulary().chat_template) : ""),
      stops_(tokenizer.vocabulary().stops) {
    if (const auto stop = tokenizer.find_added(family_->end_of_turn)) stops_.push_back(*stop);
}

std::vector<Token> ChatTemplate::encode(const Conversation& conversation) const {
    const Vocabulary& vocabulary = tokenizer_.vocabulary();
    const auto spelling_of = [&](std::optional<Token> token) {
        return token ? std::string_view(vocabulary.entries[*token].spelling) : std::string_view();
    };
    const Dialect dialect{source_, spelling_of(vocabulary.end)};
    const std::string_view begin = spelling_of(vocabulary.begin);
    // A model may call one of its chat markers bos_token, as SmolLM2 does.
    const bool begins = source_.empty()
                            ? !vocabulary.prefix.empty()
                            : dialect.has("bos_token") || (dialect.has(begin) && !vocabulary.prefix.empty());
    Prompt prompt;
    if (begins) prompt.markup(begin);
    family_->write(dialect, conversation, prompt);
    return tokenizer_.encode(prompt);
}

}  // namespace quern::llm
