// The fixtures come from tests/fixtures/make_tiny_tokenizers.py. real_tokenizers.py compares real vocabularies.
#include <ctime>

#include "llm/model/settings.hpp"
#include "llm/text/chat_template.hpp"
#include "tests/support/catch.hpp"

namespace quern::llm {
namespace {

const std::filesystem::path tiny_tokenizers = QUERN_FIXTURES "/tokenizers";
const std::vector<std::string> tiny_names{"qwen",  "llama3",      "older-mistral",   "mistral",
                                          "gemma", "fussy-bytes", "fussy-characters"};

void compare_with_transformers(const Tokenizer& tokenizer, const std::string& name) {
    const Metadata expected = read_config_json(tiny_tokenizers / name / "expected.json");
    const auto tokens_at = [&](const std::string& group, std::size_t i) {
        const auto ids = expected.get<std::vector<std::int64_t>>(group + "." + std::to_string(i));
        return std::vector<Token>(ids.begin(), ids.end());
    };
    const auto texts = expected.get<std::vector<std::string>>("texts");
    for (std::size_t i = 0; i < texts.size(); ++i) {
        CAPTURE(name, texts[i]);
        CHECK(tokenizer.encode_raw(texts[i]) == tokens_at("text_tokens", i));
    }
    const auto chats = expected.get<std::vector<std::string>>("chats");
    for (std::size_t i = 0; i < chats.size(); ++i) {
        CAPTURE(name, chats[i]);
        CHECK(ChatTemplate(tokenizer).encode(parse_conversation(chats[i])) == tokens_at("chat_tokens", i));
    }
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

TEST_CASE("GGUF's own keys give SentencePiece's tokens around a control token", "[tokenizer]") {
    Metadata::Items settings = gguf_settings_of(read_folder_vocabulary(tiny_tokenizers / "older-mistral"), 400);
    std::erase_if(settings, [](const auto& item) { return item.first.starts_with("tokenizer.quern."); });
    const Tokenizer tokenizer(read_gguf_vocabulary({"published.gguf", settings}));
    compare_with_transformers(tokenizer, "older-mistral");
    CHECK(tokenizer.encode_raw("a</s> b") != tokenizer.encode_raw("a</s>b"));
}

TEST_CASE("a raw text that starts with the BOS token gets no second one", "[tokenizer]") {
    const Tokenizer tokenizer = Tokenizer::open(tiny_tokenizers / GENERATE("llama3", "older-mistral", "gemma"));
    const std::string begin = tokenizer.vocabulary().named_tokens.at("bos_token");
    CHECK(tokenizer.encode_raw(begin + "the stone") == tokenizer.encode_raw("the stone"));
    CHECK(tokenizer.encode_raw(begin + begin).size() == 2);
    CHECK(tokenizer.encode_plain(begin).size() > 2);
}

TEST_CASE("time grows about linearly with the text, whatever it holds", "[tokenizer]") {
    const Tokenizer tokenizer = Tokenizer::open(tiny_tokenizers / GENERATE("qwen", "gemma", "fussy-bytes"));
    for (const std::string piece : {"stone", " ", " \n", "7", "<", "<think", "🙂", "\u0307\u0323"}) {
        std::string text;
        while (text.size() < 1 << 17) text += piece;
        const std::clock_t start = std::clock();
        CHECK(!tokenizer.encode_raw(text).empty());
        // Linear work takes a fraction of a second, and quadratic work minutes.
        CHECK(std::clock() - start < 3 * CLOCKS_PER_SEC);
    }
}

}  // namespace
}  // namespace quern::llm
