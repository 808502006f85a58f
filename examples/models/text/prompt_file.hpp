#pragma once

#include "models/text/chat_template.hpp"

namespace quern::llm {

/// One prompt of a file of them.
struct ListedPrompt {
    /// Where it begins, from 1.
    std::int64_t line = 0;
    /// A plain text has only the question.
    Conversation conversation{};
    /// Whether it was given as messages or with a system prompt, and so needs a chat template.
    bool is_chat = false;
    std::optional<std::int64_t> max_tokens{};
    /// Its "id" as JSON, or empty.
    std::string id{};
};

/// The prompts of JSON lines, which docs/many-sequences.md describes. A value may also take several lines, or be a list
/// of prompts. Any fault is a FileError that names `path` and the line.
std::vector<ListedPrompt> parse_prompts(std::string_view text, const std::filesystem::path& path);

}  // namespace quern::llm
