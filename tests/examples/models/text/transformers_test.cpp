// The fixtures come from tests/fixtures/make_tiny_tokenizers.py. real_tokenizers.py compares real vocabularies.

#include "models/files/settings.hpp"
#include "models/text/chat_template.hpp"
#include "tests/support/catch.hpp"

namespace quern::llm {
namespace {

const std::filesystem::path tiny_tokenizers = QUERN_FIXTURES "/tokenizers";
const std::vector<std::string> tiny_names{"qwen",  "llama3",      "older-mistral",   "mistral",
                                          "gemma", "fussy-bytes", "fussy-characters"};

/// `kind` is "text" or "chat".
void compare_tokens(const std::string& name, const std::string& kind,
                    const std::function<std::vector<Token>(const std::string&)>& encode) {
    const Metadata expected = read_config_json(tiny_tokenizers / name / "expected.json");
    const auto inputs = expected.get<std::vector<std::string>>(kind + "s");
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        CAPTURE(name, inputs[i]);
        const auto ids = expected.get<std::vector<std::int64_t>>(kind + "_tokens." + std::to_string(i));
        CHECK(encode(inputs[i]) == std::vector<Token>(ids.begin(), ids.end()));
    }
}

void compare_with_transformers(const Tokenizer& tokenizer, const std::string& name) {
    compare_tokens(name, "text", [&](const std::string& text) { return tokenizer.encode_raw(text); });
    compare_tokens(name, "chat",
                   [&](const std::string& chat) { return ChatTemplate(tokenizer).encode(parse_conversation(chat)); });
}

/// From a GGUF without Quern's own keys, as other converters write it.
Tokenizer as_published(const std::string& name) {
    Metadata::Items settings = gguf_settings_of(read_folder_vocabulary(tiny_tokenizers / name), 400);
    std::erase_if(settings, [](const auto& item) { return item.first.starts_with("tokenizer.quern."); });
    return Tokenizer(read_gguf_vocabulary({"published.gguf", settings}));
}

TEST_CASE("tokens and chat prompts equal transformers'", "[tokenizer]") {
    for (const std::string& name : tiny_names) {
        const Tokenizer tokenizer = Tokenizer::open(tiny_tokenizers / name);
        compare_with_transformers(tokenizer, name);
        if (name.starts_with("fussy")) continue;

        const std::string text = "the  miller 🙂\n石臼";
        std::string decoded;
        for (const Token token : tokenizer.encode_plain(text)) decoded += tokenizer.decode(token);
        CHECK(decoded == (tokenizer.adds_spaces() ? " " + text : text));
    }
}

TEST_CASE("a vocabulary gives the same tokens from GGUF's settings", "[tokenizer]") {
    for (const std::string& name : tiny_names) {
        const Vocabulary original = read_folder_vocabulary(tiny_tokenizers / name);
        const Vocabulary again = read_gguf_vocabulary({name, gguf_settings_of(original, 400)});
        CHECK(again.entries.size() == 400);
        CHECK(again.stops == original.stops);
        CHECK(again.named_tokens == original.named_tokens);
        compare_with_transformers(Tokenizer(again), name);
    }
}

TEST_CASE("a published GGUF gives SentencePiece's tokens around a control token", "[tokenizer]") {
    compare_with_transformers(as_published("mistral"), "mistral");
    const Tokenizer older = as_published("older-mistral");
    compare_tokens("older-mistral", "text", [&](const std::string& text) { return older.encode_raw(text); });
    CHECK(older.encode_raw("a</s> b") != older.encode_raw("a</s>b"));
}

TEST_CASE("a published GGUF's chat has one space after a control token, whoever writes it", "[tokenizer]") {
    const auto prompt = [](const char* source, const char* question) {
        Vocabulary vocabulary = as_published("older-mistral").vocabulary();
        vocabulary.chat_template = source;
        const Tokenizer tokenizer(vocabulary);
        std::string text;
        for (const Token token : ChatTemplate(tokenizer).encode({.question = question}))
            text += tokenizer.decode(token);
        return text;
    };
    CHECK(prompt("<s>[INST] {{ messages[0].content }}", "a") == " [INST] a");
    CHECK(prompt("<s> [INST] {{ messages[0].content }}", "a") == " [INST] a");
    CHECK(prompt("<s>{{ messages[0].content }}", " a") == "  a");
}

TEST_CASE("the template named mistral writes the spaces that the tokenizer leaves to the text", "[tokenizer]") {
    const Conversation chat{.history = {{"the stone", "the miller"}}, .question = "one"};
    for (const Tokenizer& tokenizer : {Tokenizer::open(tiny_tokenizers / "mistral"), as_published("mistral")})
        CHECK(ChatTemplate(tokenizer, "mistral").encode(chat) == ChatTemplate(tokenizer).encode(chat));
}

TEST_CASE("a raw text that starts with the BOS token gets no second one", "[tokenizer]") {
    const Tokenizer tokenizer = Tokenizer::open(tiny_tokenizers / GENERATE("llama3", "older-mistral", "gemma"));
    const std::string begin = tokenizer.vocabulary().named_tokens.at("bos_token");
    CHECK(tokenizer.encode_raw(begin + "the stone") == tokenizer.encode_raw("the stone"));
    CHECK(tokenizer.encode_raw(begin + begin).size() == 2);
    CHECK(tokenizer.encode_plain(begin).size() > 2);
}

// With `--durations yes` this is the tokenizer's benchmark: linear work takes a fraction of a second for each piece.
TEST_CASE("a long run of any one thing loses no byte", "[tokenizer]") {
    const std::string name = GENERATE("qwen", "gemma", "fussy-bytes");
    const Tokenizer tokenizer = Tokenizer::open(tiny_tokenizers / name);
    for (const std::string piece : {"stone", " ", " \n", "7", "<", "<think", "🙂", "\u0307\u0323"}) {
        DYNAMIC_SECTION(name << ": " << piece) {
            std::string text = " ", decoded;
            while (text.size() < 1 << 17) text += piece;
            for (const Token token : tokenizer.encode_raw(text)) decoded += tokenizer.decode(token);
            CHECK(std::ranges::count(decoded, piece.back()) == std::ranges::count(text, piece.back()));
            CHECK(decoded.size() == text.size());
        }
    }
}

}  // namespace
}  // namespace quern::llm
