// What `generate` and `chat` share.
#pragma once

#include <chrono>

#include "llm/answer.hpp"
#include "llm/model_options.hpp"
#include "models/text/chat_template.hpp"

namespace quern::llm {

/// The flags of the commands that write text.
struct GenerationOptions : ModelOptions {
    static constexpr std::int64_t no_limit = programs::Range{}.max;

    TokenizerOptions tokenizer;
    SamplerOptions sampling{.temperature = 0};
    /// Negative for a random one.
    std::int64_t seed = -1;
    std::int64_t max_tokens = no_limit;
    std::string system, template_family;
    std::optional<programs::Argument> system_flag, template_flag;

    void declare(programs::Command& command, const std::string& context_help);
    /// The one that was given, or a random one. Throws a UsageError for a setting of the sampler that is out of range.
    std::uint64_t checked_seed() const;
    /// With the rules that the model's files have for answers.
    SamplerOptions sampling_for(const Tokenizer& opened) const;
    /// Throws a FileError if the model's files have a rule for answers that cannot be followed.
    Tokenizer open_tokenizer(const std::filesystem::path& path) const;
    ChatTemplate chat_template(const Tokenizer& opened) const;
    /// With the system prompt, if one was given.
    Conversation new_conversation() const;
};

/// How many tokens went through a model, and how fast.
struct Tally {
    std::int64_t tokens = 0;
    std::chrono::duration<double> time{};

    void add(std::int64_t count, const std::function<void()>& feed);
    double speed() const { return tokens > 0 ? static_cast<double>(tokens) / time.count() : 0; }
};

/// Continues sequences of tokens. What a sequence shares with the last one is not read again.
class Generator {
public:
    /// The session must have `sampling`. `interrupted` is asked between tokens, and between the batches of a prompt.
    Generator(Session& session, std::uint64_t seed, std::function<bool()> interrupted = {});

    /// Adds to `answer`, which follows `prompt`, until it ends. The next call's prompt is likely to share the first
    /// `lasting` tokens, which a session that needs marks must know.
    Ending extend(Answer& answer, std::vector<Token> prompt, std::int64_t lasting = 0);
    /// Finishes the answer, and returns a line on how much was read and written for it, and how fast.
    std::string finish(Answer& answer);

private:
    bool is_interrupted() const { return interrupted_ && interrupted_(); }
    /// Feeds the sequence up to `end`. At its very end, that gives the next token.
    std::optional<Token> feed(std::span<const Token> sequence, std::int64_t end, const Answer& answer, Tally& tally);
    /// The token after the sequence, or none if it was interrupted.
    std::optional<Token> catch_up(std::span<const Token> sequence, std::int64_t lasting, const Answer& answer);

    Session& session_;
    Draws draws_;
    std::function<bool()> interrupted_;
    /// The tokens in the session.
    std::vector<Token> cached_;
    std::int64_t reused_ = 0;
    Tally reading_, writing_;
};

}  // namespace quern::llm
