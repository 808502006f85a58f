#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <quern/error.hpp>

#include "models/text/chat_template.hpp"

namespace quern::llm {
namespace {

/// A template would write tool calls or reasoning, so leaving them out would give another prompt.
void refuse_other_fields(const nlohmann::json& message) {
    for (const auto& [field, value] : message.items()) {
        if (field != "role" && field != "content" && !value.is_null())
            throw ArgumentError(
                fmt::format("a message's '{}' is not supported; give only 'role' and 'content'", field));
    }
}

}  // namespace

Conversation parse_conversation(std::string_view json) {
    Conversation conversation;
    std::optional<std::string> question;
    try {
        const auto messages = nlohmann::json::parse(json);
        if (!messages.is_array()) throw ArgumentError("the chat is not a JSON list of messages");
        for (const nlohmann::json& message : messages) {
            const auto role = message.at("role").get<std::string>();
            refuse_other_fields(message);
            auto content = message.at("content").get<std::string>();
            if (role == "system" && !conversation.system && conversation.history.empty() && !question) {
                conversation.system = std::move(content);
            } else if (role == "user" && !question) {
                question = std::move(content);
            } else if (role == "assistant" && question) {
                conversation.history.push_back({*question, std::move(content)});
                question.reset();
            } else {
                throw ArgumentError(fmt::format("a message of the role '{}' is out of turn", role));
            }
        }
    } catch (const nlohmann::json::exception& error) {
        throw ArgumentError(fmt::format("the chat is not a JSON list of messages: {}", error.what()));
    }
    if (!question) throw ArgumentError("the chat must end with a message of the user");
    conversation.question = *std::move(question);
    return conversation;
}

}  // namespace quern::llm
