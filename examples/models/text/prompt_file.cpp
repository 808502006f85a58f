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
    if (const auto* id = field_of(object, "id")) {
        // The parser rounds an integer of more than 64 bits, so the answer would get another id.
        if (id->is_number_float() && std::abs(id->get<double>()) >= 0x1p63)
            throw ArgumentError(R"(the "id" is too large for a number; give it as a string)");
        prompt.id = id->dump();
    }
    for (const char* name : settings_of_all_prompts)
        if (field_of(object, name) != nullptr)
            throw ArgumentError(fmt::format(R"("{}" cannot be set for one prompt; see the flags in --help)", name));
}

/// Goes through the text once, a value at a time.
class PromptReader {
public:
    PromptReader(std::string_view text, const std::filesystem::path& path)
        : text_(text), path_(path), stream_(std::string(text)) {}

    std::vector<ListedPrompt> read_all() {
        for (go_to_value(0); at_ < text_.size(); go_to_value(end_)) {
            if (std::string_view(R"("{[)").find(text_[at_]) == std::string_view::npos)
                refuse(R"(a line must be JSON, such as "Hello" or {"prompt": "Hello"})");
            programs::check_json_limits(text_.substr(at_), path_);
            const nlohmann::json value = read_value();
            if (value.is_array() && !is_list_of_messages(value))
                add_each(value);
            else
                add(value);
        }
        return std::move(prompts_);
    }

private:
    [[noreturn]] void refuse(std::string_view reason) const {
        throw FileError(fmt::format("{}, line {}: {}", path_.string(), line_, reason));
    }

    std::int64_t line_at(std::size_t place) const {
        return line_ + std::ranges::count(text_.substr(at_, place - at_), '\n');
    }

    /// Files that were joined have a byte order mark where each began.
    void go_to_value(std::size_t from) {
        constexpr std::string_view mark = "\xEF\xBB\xBF", spaces = " \t\r\n";
        const auto after_spaces = [&](std::size_t place) {
            return std::min(text_.find_first_not_of(spaces, place), text_.size());
        };
        std::size_t start = after_spaces(from);
        while (text_.substr(start).starts_with(mark)) start = after_spaces(start + mark.size());
        line_ = line_at(start);
        at_ = start;
    }

    nlohmann::json read_value() {
        nlohmann::json value;
        try {
            stream_.seekg(static_cast<std::streamoff>(at_)) >> value;
        } catch (const nlohmann::json::parse_error& error) {
            // Its own line and column count from the value's start.
            const std::string_view message = error.what();
            const std::int64_t last = line_at(std::min(at_ + error.byte, text_.size()) - 1);
            refuse(fmt::format("it is not JSON{}{:.200}", last > line_ ? fmt::format(" (see line {})", last) : "",
                               message.substr(std::min(message.find(": "), message.size()))));
        } catch (const nlohmann::json::out_of_range&) {
            refuse("it has a number that is too large");
        }
        end_ = static_cast<std::size_t>(stream_.tellg());
        return value;
    }

    void add(const nlohmann::json& value) {
        try {
            (value.is_object() ? take_fields : take_text_or_messages)(value,
                                                                      prompts_.emplace_back(ListedPrompt{line_}));
        } catch (const ArgumentError& error) {
            refuse(error.what());
        }
        programs::check_limit(path_, prompts_.size(), programs::most_json_entries, "prompts");
    }

    /// The parser keeps no places, so each entry is read once more, to find the line of the next.
    void add_each(const nlohmann::json& list) {
        const std::size_t list_end = end_;
        end_ = at_;
        for (const nlohmann::json& entry : list) {
            go_to_value(text_.find_first_of("[,", end_) + 1);
            add(entry);
            read_value();
        }
        end_ = list_end;
    }

    std::string_view text_;
    const std::filesystem::path& path_;
    std::istringstream stream_;
    /// Where the present value begins and, once it has been read, ends.
    std::size_t at_ = 0, end_ = 0;
    std::int64_t line_ = 1;
    std::vector<ListedPrompt> prompts_;
};

}  // namespace

std::vector<ListedPrompt> parse_prompts(std::string_view text, const std::filesystem::path& path) {
    return PromptReader(text, path).read_all();
}

}  // namespace quern::llm
