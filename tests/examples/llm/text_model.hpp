#pragma once

#include <fmt/core.h>

#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/run_program.hpp"

namespace quern::llm::tiny {

using Arguments = std::vector<std::string>;

/// A tiny model with a vocabulary of single characters and a few words.
struct TextModel : ScratchModel {
    explicit TextModel(const std::string& fixture = "tiny-llama") : ScratchModel(fixture) {
        std::string letters;
        for (char c = 'a'; c <= 'z'; ++c)
            letters += fmt::format(R"("{}": {}, "{}": {}, )", c, c - 'a', char(c - 32), c - 'a' + 33);
        write("tokenizer.json",
              R"({"model": {"type": "BPE", "ignore_merges": true, "vocab": {)" + letters +
                  R"("ab": 26, "Ċ": 28, "user": 29, "assistant": 30, "system": 31}, "merges": [["a", "b"]]},
            "added_tokens": [{"id": 27, "content": "<s>", "special": true}, {"id": 66, "content": "<|im_start|>"}],
            "pre_tokenizer": {"type": "ByteLevel"}})");
        replace("config.json", "eos_token_id", "unused");
    }

    /// Exact runs share their kernels with the other tests.
    Arguments line(const std::string& command, Arguments arguments) const {
        arguments.insert(arguments.begin(), {command, "-m", path()});
        if (command != "tokenize") arguments.emplace_back("--exact");
        return arguments;
    }
    test::Outcome run(const std::string& command, const Arguments& arguments, const std::string& input = "") const {
        return test::run_program("quern-llm", line(command, arguments), input);
    }
    /// A turn is written as "<|im_start|>user\nQUESTION<|im_end|>\n<|im_start|>assistant\n": 8 tokens and the
    /// question's.
    void add_chat_template() const {
        replace("tokenizer.json", "<s>", "<|im_end|>");
        write("chat_template.jinja",
              "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
              "{% endfor %}{{ '<|im_start|>assistant\n' }}");
    }
};

}  // namespace quern::llm::tiny
