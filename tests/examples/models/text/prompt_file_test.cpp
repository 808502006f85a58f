#include "models/text/prompt_file.hpp"

#include "tests/support/errors.hpp"

namespace quern::llm {
namespace {

std::vector<std::string> questions_of(std::string_view text) {
    const std::vector<ListedPrompt> prompts = parse_prompts(text, "file");
    std::vector<std::string> questions;
    questions.reserve(prompts.size());
    for (const ListedPrompt& prompt : prompts) questions.push_back(prompt.conversation.question);
    return questions;
}

TEST_CASE("prompts may be lines, indented values, joined files or one list", "[prompts]") {
    const std::string_view text = GENERATE(
        "\"a\"\n\"é\\n\"", "\n {\"prompt\": \"a\", \"note\": {}}\n\n{\"prompt\": \"\\u00e9\\n\", \"seed\": null} \n",
        "{\n  \"prompt\": \"a\"\n}\n{\n  \"prompt\": \"é\\n\"\n}\n", "\"a\"\n\xEF\xBB\xBF\"é\\n\"\n",
        "[\n\"a\",\n{\"prompt\": \"é\\n\"}\n]",
        R"([{"role": "user", "content": "a"}]{"messages": [{"role": "user", "content": "é\n"}]})");
    CHECK(questions_of(text) == std::vector<std::string>{"a", "é\n"});
}

TEST_CASE("a prompt keeps its line and its fields", "[prompts]") {
    const auto prompts = parse_prompts(
        "\"a\"\n\n"
        R"({"id": 18446744073709551615, "prompt": "b", "system": "c", "max_tokens": 7.0})",
        "file");
    REQUIRE(prompts.size() == 2);
    CHECK((prompts[0].line == 1 && !prompts[0].is_chat && !prompts[0].max_tokens && prompts[0].id.empty()));
    CHECK((prompts[1].line == 3 && prompts[1].is_chat && prompts[1].max_tokens == 7));
    CHECK(prompts[1].id == "18446744073709551615");
    CHECK(prompts[1].conversation.system == "c");
}

TEST_CASE("each prompt of a list has its own line", "[prompts]") {
    const std::string start = "[\n\"a,[\\\"\",\n\n{\"prompt\":\n\"b\", \"x\": [1, 2]}\n,\n";
    std::vector<std::int64_t> lines;
    for (const ListedPrompt& prompt : parse_prompts(start + "\"c\", \"d\"\n]\n[]\n\"e\"", "file"))
        lines.push_back(prompt.line);
    CHECK(lines == std::vector<std::int64_t>{2, 4, 7, 7, 10});
    CHECK_ERROR(FileError, "line 7: a prompt must be a string", parse_prompts(start + "5]", "file"));
    CHECK_ERROR(FileError, "line 1: it is not JSON (see line 8)", parse_prompts(start + "\"c\"\n\"d\"\n]", "file"));
}

TEST_CASE("a fault in a file of prompts is named with its line", "[prompts]") {
    const auto [line, error] = GENERATE(table<std::string, std::string>(
        {{"Hello", "a line must be JSON"},
         {"12", "a line must be JSON"},
         {"{\"prompt\": \"a\"\n\"b\"", "it is not JSON (see line 3): syntax error"},
         {R"("\ud800")", "it is not JSON"},
         {R"({"prompt": "a", "id": 1e999})", "it has a number that is too large"},
         {R"({"prompt": "a", "id": 18446744073709551616})", R"(the "id" is too large for a number)"},
         {R"({"text": "a"})", R"(an object must have either "prompt" or "messages")"},
         {R"({"prompt": 1})", "a prompt must be a string"},
         {R"({"prompt": "a", "max_tokens": 1.5})", R"("max_tokens" must be a count)"},
         {R"({"prompt": "a", "temperature": 1})", R"("temperature" cannot be set for one prompt)"},
         {R"([{"role": "assistant", "content": "a"}])", "a message of the role 'assistant' is out of turn"}}));
    CHECK_ERROR(FileError, "file, line 2: " + error, parse_prompts("\"a\"\n" + line, "file"));
    CHECK_ERROR(FileError, "levels of JSON nesting", parse_prompts("\"a\"\n" + std::string(1 << 20, '['), "file"));
}

TEST_CASE("a prompt that is a string alone has the limit of any other string", "[prompts]") {
    CHECK_ERROR(FileError, "bytes in a string", parse_prompts('"' + std::string(5 << 20, 'a') + '"', "file"));
}

}  // namespace
}  // namespace quern::llm
