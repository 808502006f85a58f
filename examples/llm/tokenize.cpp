#include <fmt/ranges.h>

#include "llm/commands.hpp"
#include "llm/model_options.hpp"
#include "models/hub/hub.hpp"
#include "models/text/chat_template.hpp"

namespace quern::llm {
namespace {

struct TokenizeOptions {
    std::string model;
    TokenizerOptions tokenizer;
    TextOptions input;
    bool chat = false;
};

void print_tokens(const TokenizeOptions& options) {
    const std::string text = options.input.text();
    const Tokenizer tokenizer = options.tokenizer.open(locate_model(options.model, {.weights = false}));
    const std::vector<Token> tokens =
        options.chat ? ChatTemplate(tokenizer).encode(parse_conversation(text)) : tokenizer.encode_raw(text);
    fmt::print("{}\n", fmt::join(tokens, " "));
}

}  // namespace

void add_tokenize(programs::Command& program) {
    const auto options = std::make_shared<TokenizeOptions>();
    programs::Command command = program.subcommand("tokenize", "Print the token ids of a text");
    declare_model(command, "-m,--model", options->model, model_help).required();
    options->input.declare(command, "The text");
    command.flag("--chat", options->chat, R"(The text is a JSON list of {"role", "content"}; apply the chat template)");
    options->tokenizer.declare(command);
    command.on_run([options] { print_tokens(*options); });
}

}  // namespace quern::llm
