#include "models/text/prompt_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>

#include "common/json_file.hpp"
#include "common/read_file.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

/// Other programs take these for each prompt. To pass over them would give other answers than were asked for.
constexpr std::array settings_of_all_prompts{"temperature",
                                             "top_k",
                                             "top_p",
                                             "min_p",
                                             "repeat_penalty",
                                             "repetition_penalty",
                                             "stop",
                                             "max_new_tokens",
                                             "logit_bias",
                                             "tools",
                                             "presence_penalty",
                                             "frequency_penalty",
                                             "seed",
                                             "n_predict",
                                             "max_completion_tokens"};

bool is_list_of_messages(const nlohmann::json& value) {
    return value.is_array() && !value.empty() && value.front().is_object() && value.front().contains("role");
}

/// A table that is saved as JSON has null in the cells that are empty.
const nlohmann::json* field_of(const nlohmann::json& object, const char* name) {
    const auto found = object.find(name);
    return found == object.end() || found->is_null() ? nullptr : &*found;
}

void take_text_or_messages(const nlohmann::json& value, ListedPrompt& prompt) {
    if (value.is_string())
        prompt.conversation.question = value.get<std::string>();
    else if (is_list_of_messages(value))
        prompt.conversation = parse_conversation(value.dump()), prompt.is_chat = true;
    else
        throw ArgumentError("a prompt must be a string or a list of messages");
}

void take_fields(const nlohmann::json& object, ListedPrompt& prompt) {
    const nlohmann::json *text = field_of(object, "prompt"), *messages = field_of(object, "messages");
    if ((text == nullptr) == (messages == nullptr))
        throw ArgumentError(R"(an object must have either "prompt" or "messages")");
    take_text_or_messages(text != nullptr ? *text : *messages, prompt);
    if (const auto* system = field_of(object, "system")) {
        if (!system->is_string() || prompt.conversation.system)
            throw ArgumentError(R"("system" must be a string, and the only system prompt)");
        prompt.conversation.system = system->get<std::string>(), prompt.is_chat = true;
    }
    if (const auto* most = field_of(object, "max_tokens")) {
        // Such a table also makes floats of a column of integers.
        const double count = most->is_number() ? most->get<double>() : -1;
        if (count < 0 || count > std::numeric_limits<std::int32_t>::max() || count != std::floor(count))
            throw ArgumentError(R"("max_tokens" must be a count of tokens)");
        prompt.max_tokens = static_cast<std::int64_t>(count);
    }
    if (const auto* id = field_of(object, "id")) prompt.id = id->dump();
    for (const char* name : settings_of_all_prompts)
        if (field_of(object, name) != nullptr)
            throw ArgumentError(fmt::format(R"("{}" cannot be set for one prompt; see the flags in --help)", name));
}

void add_prompts(const nlohmann::json& value, std::int64_t line, std::vector<ListedPrompt>& prompts) {
    const auto add = [&](const nlohmann::json& one) {
        ListedPrompt& prompt = prompts.emplace_back(ListedPrompt{line});
        (one.is_object() ? take_fields : take_text_or_messages)(one, prompt);
    };
    if (value.is_array() && !is_list_of_messages(value))
        std::ranges::for_each(value, add);
    else
        add(value);
}

/// Files that were joined have a byte order mark where each began.
std::size_t start_of_value(std::string_view text, std::size_t at) {
    constexpr std::string_view mark = "\xEF\xBB\xBF";
    while ((at = text.find_first_not_of(" \t\r\n", at)) != text.npos && text.substr(at).starts_with(mark))
        at += mark.size();
    return at;
}

}  // namespace

std::vector<ListedPrompt> parse_prompts(std::string_view text, const std::filesystem::path& path) {
    std::vector<ListedPrompt> prompts;
    std::istringstream stream{std::string(text)};
    std::int64_t line = 1;
    for (std::size_t counted = 0, start = start_of_value(text, 0); start != text.npos;) {
        line += std::ranges::count(text.substr(counted, start - counted), '\n');
        counted = start;
        const auto refuse = [&](std::string_view reason) {
            throw FileError(fmt::format("{}, line {}: {}", path.string(), line, reason));
        };
        if (std::string_view(R"("{[)").find(text[start]) == text.npos)
            refuse(R"(a line must be JSON, such as "Hello" or {"prompt": "Hello"})");
        // A lone string has no structure to limit.
        if (text[start] != '"') programs::check_json_limits(text.substr(start), path);
        try {
            nlohmann::json value;
            stream.seekg(static_cast<std::streamoff>(start)) >> value;
            add_prompts(value, line, prompts);
        } catch (const nlohmann::json::exception& error) {
            // Its own line and column count from the value's start.
            const std::string_view message = error.what();
            refuse(fmt::format("it is not JSON{:.200}", message.substr(std::min(message.find(": "), message.size()))));
        } catch (const ArgumentError& error) {
            refuse(error.what());
        }
        programs::check_limit(path, prompts.size(), programs::most_json_entries, "prompts");
        start = start_of_value(text, static_cast<std::size_t>(stream.tellg()));
    }
    return prompts;
}

}  // namespace quern::llm
