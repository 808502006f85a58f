#include "llm/tokenizer_options.hpp"

#include <fmt/core.h>

#include "llm/model_options.hpp"
#include "models/text/pre_tokenizers.hpp"

namespace quern::llm {

void TokenizerOptions::declare(programs::Command& command) {
    command.option("--pre-tokenizer", pre_tokenizer_,
                   "How a GGUF cuts text into words, such as llama-bpe or qwen2; default: its tokenizer.ggml.pre");
}

const std::string& TokenizerOptions::pre_tokenizer() const {
    if (!pre_tokenizer_.empty() && find_pre_tokenizer(pre_tokenizer_) == nullptr)
        throw programs::UsageError(
            fmt::format("--pre-tokenizer is '{}', but must be one of {}", pre_tokenizer_, pre_tokenizer_names()));
    return pre_tokenizer_;
}

Tokenizer TokenizerOptions::open(const std::filesystem::path& model) const {
    return as_usage([&] { return Tokenizer::open(model, pre_tokenizer()); });
}

}  // namespace quern::llm
