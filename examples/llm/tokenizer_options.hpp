#pragma once

#include "common/command_line.hpp"
#include "models/text/tokenizer.hpp"

namespace quern::llm {

/// The flags of the commands that use a model's tokenizer.
class TokenizerOptions {
public:
    void declare(programs::Command& command);

    /// Empty if none was given. Throws a UsageError for one that is unknown.
    const std::string& pre_tokenizer() const;
    Tokenizer open(const std::filesystem::path& model) const;

private:
    std::string pre_tokenizer_;
};

}  // namespace quern::llm
