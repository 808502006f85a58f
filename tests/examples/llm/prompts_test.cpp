// `quern-llm generate --prompts`, run as a user runs it.
#include <nlohmann/json.hpp>

#include "common/strings.hpp"
#include "tests/examples/llm/text_model.hpp"
#include "tests/support/catch.hpp"

namespace quern::llm::tiny {
namespace {

std::vector<nlohmann::json> lines_of(const test::Outcome& outcome) {
    INFO(outcome.err);
    REQUIRE(outcome.out.ends_with('\n'));
    std::vector<nlohmann::json> lines;
    for (const std::string_view line : programs::split(programs::trim(outcome.out), '\n'))
        lines.push_back(nlohmann::json::parse(line));
    return lines;
}

Arguments joined(Arguments first, const Arguments& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

void check_answers_alone(const TextModel& model) {
    const Arguments prompts{"c", "defghijklmnopqrstuvwxyzcdefghij", "xy", "abab", std::string(48, 'k')};
    std::string file;
    for (const std::string& prompt : prompts) file += fmt::format("\"{}\"\n", prompt);
    const test::Outcome together = model.run("generate", {"--prompts", "-"}, file);
    const auto lines = lines_of(together);
    REQUIRE(lines.size() == prompts.size());
    for (std::size_t i = 0; i < prompts.size(); ++i) {
        CHECK(lines[i]["answer"].get<std::string>() + '\n' == model.run("generate", {"-p", prompts[i]}).out);
        CHECK(lines[i]["ending"] == "context");
    }
    // Three pages are too few for two whole answers, so one must give way and be read again.
    for (const Arguments& sizes : {Arguments{"--sequences", "2"}, {"--sequences", "3", "--pool", "96"}})
        CHECK(model.run("generate", joined({"--prompts", "-"}, sizes), file).out == together.out);
}

TEST_CASE_METHOD(TextModel, "each of many prompts gets the answer that it gets alone", "[programs][prompts]") {
    check_answers_alone(*this);
}

TEST_CASE("so it does with recurrent states, windows, shared caches and experts", "[programs][prompts][.][slow]") {
    check_answers_alone(TextModel(GENERATE("tiny-qwen35", "tiny-gemma4", "tiny-gpt-oss")));
}

TEST_CASE_METHOD(TextModel, "a prompt of a file has its own seed, limit, id and messages", "[programs][prompts]") {
    add_chat_template();
    const Arguments flags{"-n", "9", "--temp", "3", "--top-p", "0.9", "--repeat-penalty", "1.5", "--system", "x"};
    const std::string file = R"({"id": [7], "prompt": "c"}
        {"prompt": "c", "system": "y", "max_tokens": 4}
        {"messages": [{"role": "user", "content": "c"}], "max_tokens": 0})";
    const auto lines = lines_of(run("generate", joined(flags, {"--prompts", "-", "--seed", "5"}), file));
    REQUIRE(lines.size() == 3);
    CHECK(lines[0]["id"] == nlohmann::json::array({7}));
    CHECK(lines[0]["answer"].get<std::string>() + '\n' ==
          run("generate", joined(flags, {"-p", "c", "--seed", "5"})).out);
    Arguments second = joined(flags, {"-p", "c", "--seed", "6"});
    second[1] = "4", second[9] = "y";
    CHECK(lines[1]["answer"].get<std::string>() + '\n' == run("generate", second).out);
    CHECK(lines[2] ==
          nlohmann::json::parse(R"({"answer": "", "ending": "max_tokens", "prompt_tokens": 15, "answer_tokens": 0})"));
}

TEST_CASE_METHOD(TextModel, "a file of prompts is read however it was saved", "[programs][prompts][.][slow]") {
    const std::string clean = "{\"prompt\": \"c\\nd\"}\n\"e\"\n";
    const Arguments arguments{"--prompts", *this / "prompts", "-n", "3"};
    write("prompts", clean);
    const test::Outcome expected = run("generate", arguments);
    REQUIRE(lines_of(expected).size() == 2);
    for (const std::string& saved :
         {as_utf16(clean), "\xEF\xBB\xBF" + std::string("{\"prompt\": \"c\\nd\"}\r\n\r\n\"e\"")}) {
        write("prompts", saved);
        CHECK(run("generate", arguments).out == expected.out);
    }
}

TEST_CASE_METHOD(TextModel, "a prompt that cannot be answered is named before any is", "[programs][prompts]") {
    for (const auto& [line, error] :
         {std::pair<std::string, std::string>{R"("")", "line 2: the prompt is empty"},
          {'"' + std::string(49, 'c') + '"', "line 2: the prompt has 49 tokens, but the context holds 48"},
          {R"({"prompt": "c", "system": "d"})",
           "line 2: " + (*this / "tokenizer.json").string() + ": it has no chat template"}}) {
        const test::Outcome outcome = run("generate", {"--prompts", "-"}, "\"c\"\n" + line);
        CHECK((outcome.status == 1 && outcome.out.empty()));
        CHECK_THAT(outcome.err, ContainsSubstring(error));
    }
    CHECK_THAT(run("generate", {"--prompts", "-"}, "\n").err, ContainsSubstring("it has no prompts"));
    for (const Arguments& wrong : {Arguments{"--prompts", "-", "-p", "c"},
                                   {"--prompts", "-", "--mpi"},
                                   {"--prompts", "-", "--sequences", "0"},
                                   {"-p", "c", "--sequences", "2"}})
        CHECK(run("generate", wrong, "\"c\"").status == 2);
}

}  // namespace
}  // namespace quern::llm::tiny
