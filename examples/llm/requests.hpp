// What `generate` makes of its prompts.
#pragma once

#include "llm/generator.hpp"
#include "models/text/prompt_file.hpp"

namespace quern::llm {

struct GenerateOptions : GenerationOptions {
    TextOptions prompt;
    bool raw = false;
    /// The file of JSON lines, if there is one, and the sizes of its batch. Zero leaves them to Quern.
    std::string prompts;
    std::int64_t sequences = 0, pool = 0;
};

struct Request {
    std::vector<Token> tokens;
    Answer::Options answer;

    /// The context to ask for. Without a limit on the answer it is a round size, so that most runs have the same plan.
    std::int64_t wanted_context() const;
};

class Requests {
public:
    /// Both must outlive it.
    Requests(const GenerateOptions& options, const Tokenizer& tokenizer) : options_(options), tokenizer_(tokenizer) {}

    Request of(const ListedPrompt& prompt);

private:
    const GenerateOptions& options_;
    const Tokenizer& tokenizer_;
    std::optional<ChatTemplate> template_;
};

/// Answers the prompts of `options.prompts` together, and prints a JSON line for each, in their order.
void answer_prompts(const GenerateOptions& options);

}  // namespace quern::llm
