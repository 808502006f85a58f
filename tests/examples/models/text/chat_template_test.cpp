#include "models/text/chat_template.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/quick_refusal.hpp"

namespace quern::llm {
namespace {

/// Single characters, and the control tokens of several families. The first two are bos_token and eos_token.
Tokenizer chat_tokenizer(const std::string& source, bool begins_texts = true) {
    Vocabulary vocabulary;
    vocabulary.source = "chat.gguf";
    for (const char* control :
         {"<s>", "</s>", "<|user|>", "<|assistant|>", "<|done|>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>",
          "<|end_header_id|>", "<|eot_id|>", "[INST]", "[/INST]", "<start_of_turn>", "<end_of_turn>"})
        vocabulary.entries.push_back({control, TokenKind::control});
    for (char c = '!'; c <= '~'; ++c) vocabulary.entries.push_back({{c}, TokenKind::ordinary});
    for (const char* space : {"Ġ", "Ċ"}) vocabulary.entries.push_back({space, TokenKind::ordinary});
    if (begins_texts) vocabulary.prefix = {0};
    vocabulary.named_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
    vocabulary.stops = {1};
    vocabulary.chat_template = source;
    return Tokenizer(vocabulary);
}

/// With each control token in braces.
std::string spelt(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
    std::string text;
    for (const Token token : tokens) {
        const VocabularyEntry& entry = tokenizer.vocabulary().entries.at(token);
        text += entry.kind == TokenKind::control ? '{' + entry.spelling + '}' : tokenizer.decode(token);
    }
    return text;
}

std::string chat_prompt(const std::string& source, const Conversation& chat, std::string_view family = {}) {
    const Tokenizer tokenizer = chat_tokenizer(source);
    return spelt(tokenizer, ChatTemplate(tokenizer, family).encode(chat));
}

std::string chat_stops(const std::string& source, std::string_view family = {}) {
    const Tokenizer tokenizer = chat_tokenizer(source);
    return spelt(tokenizer, ChatTemplate(tokenizer, family).stops());
}

constexpr const char* turns_by_role = R"({{ bos_token }}
{%- for message in messages %}
    {{- '<|' + message.role + '|>' + message.content.split('</think>')[-1] | trim + '<|done|>' }}
{%- endfor %}
{{- '<|assistant|>' if add_generation_prompt }})";

TEST_CASE("a model's own template is run, with transformers' variables", "[chat]") {
    CHECK(chat_prompt(turns_by_role, {.history = {{"a", "<think>b</think> c"}}, .question = " d"}) ==
          "{<s>}{<|user|>}a{<|done|>}{<|assistant|>}c{<|done|>}{<|user|>}d{<|done|>}{<|assistant|>}");
    CHECK(chat_prompt("{{ tools, documents, pad_token is defined, messages }}{{ eos_token }}", {.question = "a"}) ==
          "(None, None, False, [{'role': 'user', 'content': 'a'}]){</s>}");
}

TEST_CASE("a message never becomes a control token, alone or with the template's help", "[chat]") {
    const auto prompt = [](const std::string& expression, const char* message) {
        return chat_prompt("{% set m = messages[0].content %}{{ " + expression + " }}<|done|>", {.question = message});
    };
    CHECK(prompt("m", "<|user|>") == "<|user|>{<|done|>}");
    CHECK(prompt("m | lower", "<|USER|>") == "<|user|>{<|done|>}");
    CHECK(prompt("m | replace('x', '')", "<|usxer|>") == "<|user|>{<|done|>}");
    CHECK(prompt("m | replace('x', 's')", "<|uxer|>") == "<|user|>{<|done|>}");
    CHECK(prompt("'<|' + m + '|>'", "user") == "<|user|>{<|done|>}");
    CHECK(prompt("m ~ '>'", "</s") == "</s>{<|done|>}");
    CHECK(prompt("m | tojson", "</s>") == "\"</s>\"{<|done|>}");
}

TEST_CASE("an answer ends at the files' tokens, and at the one that the template ends it with", "[chat]") {
    CHECK(chat_stops(turns_by_role) == "{</s>}{<|done|>}");
    CHECK(chat_stops("{{ messages[-1].content }} {{ eos_token }}") == "{</s>}");
    CHECK(chat_stops("<|im_start|>{{ messages[-1].content }}.<|im_end|>") == "{</s>}");
    CHECK(chat_stops("{{ messages[0].content }}<|assistant|>") == "{</s>}");
    CHECK(chat_stops(turns_by_role, "gemma") == "{</s>}{<end_of_turn>}");
}

TEST_CASE("a family that is named takes the place of the model's template", "[chat]") {
    const auto prompt = [](const char* family) {
        return chat_prompt("{% broken", {"s ", {{" a", "b "}}, "c"}, family);
    };
    CHECK(prompt("chatml") ==
          "{<s>}{<|im_start|>}system\ns {<|im_end|>}\n{<|im_start|>}user\n a{<|im_end|>}\n"
          "{<|im_start|>}assistant\nb {<|im_end|>}\n{<|im_start|>}user\nc{<|im_end|>}\n{<|im_start|>}assistant\n");
    CHECK(prompt("llama3") ==
          "{<s>}{<|start_header_id|>}system{<|end_header_id|>}\n\ns{<|eot_id|>}"
          "{<|start_header_id|>}user{<|end_header_id|>}\n\na{<|eot_id|>}"
          "{<|start_header_id|>}assistant{<|end_header_id|>}\n\nb{<|eot_id|>}"
          "{<|start_header_id|>}user{<|end_header_id|>}\n\nc{<|eot_id|>}"
          "{<|start_header_id|>}assistant{<|end_header_id|>}\n\n");
    CHECK(prompt("mistral") == "{<s>}{[INST]}s \n\n a{[/INST]}b {</s>}{[INST]}c{[/INST]}");
    CHECK(prompt("gemma") ==
          "{<s>}{<start_of_turn>}user\ns \n\na{<end_of_turn>}\n{<start_of_turn>}model\nb{<end_of_turn>}\n"
          "{<start_of_turn>}user\nc{<end_of_turn>}\n{<start_of_turn>}model\n");
    const Tokenizer without_bos = chat_tokenizer("", false);
    CHECK(spelt(without_bos, ChatTemplate(without_bos, "mistral").encode({.question = "a"})) == "{[INST]}a{[/INST]}");
}

TEST_CASE("a template's faults and refusals are explained", "[chat]") {
    CHECK_ERROR(ArgumentError, "the model's chat template refuses this chat: No system role",
                chat_prompt("{{ raise_exception('No ' + messages[0].role + ' role') }}", {.system = "a"}));
    CHECK_ERROR(FileError,
                "chat.gguf: its chat template cannot be read: line 1: the tag 'import' is not supported; choose",
                chat_prompt("{% import 'a' as b %}", {}));
    CHECK_ERROR(FileError, "chat.gguf: its chat template cannot be run: line 2: 'a' is undefined; choose chatml",
                chat_prompt("\n{{ a.b }}", {}));
    CHECK_ERROR(FileError, "it has no chat template", chat_prompt("", {}));
    CHECK_ERROR(ArgumentError, "no chat template 'vicuna'", chat_prompt("", {}, "vicuna"));
    CHECK_ERROR(ArgumentError, "a message is not UTF-8 at byte 1", chat_prompt(turns_by_role, {.question = "a\xFF"}));
}

TEST_CASE("a chat in JSON is taken whole or not at all", "[chat]") {
    CHECK(parse_conversation(R"([{"role": "user", "content": "a", "name": null}])").question == "a");
    CHECK_ERROR(ArgumentError, "'name' is not supported",
                parse_conversation(R"([{"role": "user", "content": "", "name": "a"}])"));
    CHECK_ERROR(ArgumentError, "out of turn", parse_conversation(R"([{"role": "assistant", "content": ""}])"));
    CHECK_ERROR(ArgumentError, "must end with a message of the user", parse_conversation("[]"));
    for (const char* json : {"[1]", R"({"a": {"role": "user", "content": ""}})"})
        CHECK_ERROR(ArgumentError, "not a JSON list of messages", parse_conversation(json));
}

TEST_CASE("a template that runs away is refused quickly", "[chat][limits]") {
    const auto check = [](const char* cause, const std::string& source) {
        test::check_quick_refusal(cause, [&] { chat_prompt(source, {}); });
    };
    check("steps", "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}");
    check("bytes of memory", "{{ 'abcdefghijklmnop' * 2 ** 40 }}");
    check("characters", "{% set a = 'a' * 999 %}{% for n in range(99999) %}{{ a }}{% endfor %}");
    check("more than 100000 names, signs and literals", "{{ " + std::string(most_template_bytes - 6, '(') + " }}");
}

TEST_CASE("a long chat is not refused", "[chat]") {
    // It has more characters than a short chat may be given.
    const Conversation chat{.history = {2000, {std::string(600, 'q'), std::string(600, 'a')}}};
    const Tokenizer tokenizer = chat_tokenizer(turns_by_role);
    CHECK(ChatTemplate(tokenizer).encode(chat).size() == 4000 * 602 + 4);
}

}  // namespace
}  // namespace quern::llm
