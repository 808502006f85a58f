#include "llm/requests.hpp"

namespace quern::llm {

std::int64_t Request::wanted_context() const {
    constexpr std::int64_t least_room = 2048, step = 4096;
    const std::int64_t prompt = std::ssize(tokens);
    if (answer.max_tokens != GenerationOptions::no_limit) return prompt + answer.max_tokens;
    return (prompt + least_room + step - 1) / step * step;
}

Request Requests::of(const ListedPrompt& prompt) {
    const Vocabulary& vocabulary = tokenizer_.vocabulary();
    Answer::Options answer{vocabulary.stops, prompt.max_tokens.value_or(options_.max_tokens)};
    Conversation conversation = prompt.conversation;
    if (options_.raw && prompt.is_chat) throw ArgumentError("--raw takes no messages and no system prompt");
    if (options_.raw) return {tokenizer_.encode_raw(conversation.question), answer};

    if (!conversation.system) conversation.system = options_.new_conversation().system;
    const bool wants_chat = prompt.is_chat || conversation.system || !options_.template_family.empty();
    if (!wants_chat && vocabulary.chat_template.empty())
        return {tokenizer_.encode_plain(conversation.question), answer};
    if (!template_) template_.emplace(options_.chat_template(tokenizer_));
    answer.stops = template_->stops(), answer.drops_leading_space = tokenizer_.adds_spaces();
    return {template_->encode(conversation), answer};
}

}  // namespace quern::llm
