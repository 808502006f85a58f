// A tokenizer with its chat template, which then encodes a text. The input is one of:
//   - a GGUF file;
//   - a JSON object with a "text", and either the contents of a folder's files by their names or GGUF's "settings";
//   - anything else, as tokenizer.json itself.
#include <nlohmann/json.hpp>

#include "models/files/settings.hpp"
#include "models/text/chat_template.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::fuzz {
namespace {

using namespace llm;

void use(const Vocabulary& vocabulary, const std::string& text) {
    const Tokenizer tokenizer(vocabulary);
    for (const auto& tokens : {tokenizer.encode_plain(text), tokenizer.encode_raw(text)})
        for (const Token token : tokens) tokenizer.decode(token);
    // A template or a marker that is not UTF-8 is the prompt's to refuse.
    attempt<Error>([&] { ChatTemplate(tokenizer).encode({text, {{text, text}}, text}); });
    attempt<Error>([&] { ChatTemplate(tokenizer).encode({.question = text}); });
    attempt([&] { Tokenizer(read_gguf_vocabulary({"written", gguf_settings_of(vocabulary, 400)})).encode_raw(text); });
}

}  // namespace

void try_input(std::string_view input) {
    const std::string usual_text = " It's 1234 e\u0301t\u00E9s\n\n<|im_end|>\U0001F642 ";
    if (input.starts_with("GGUF")) return use(read_gguf_vocabulary(read_weights(input).metadata()), usual_text);

    const test::ScratchFolder folder;
    const auto parts = nlohmann::json::parse(input, nullptr, false);
    if (!parts.contains("text") || !parts["text"].is_string()) {
        folder.write("tokenizer.json", std::string(input));
        return use(read_folder_vocabulary(folder.path()), usual_text);
    }
    for (const char* name : {"settings", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                             "added_tokens.json", "generation_config.json", "config.json"})
        if (parts.contains(name)) folder.write(name, parts[name].dump());
    use(parts.contains("settings") ? read_gguf_vocabulary(read_config_json(folder / "settings"))
                                   : read_folder_vocabulary(folder.path()),
        parts["text"].get<std::string>());
}

}  // namespace quern::fuzz
