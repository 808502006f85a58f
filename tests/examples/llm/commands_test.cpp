// The commands that work on text, run as a user runs them.
#include <fmt/core.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <pty.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/examples/llm/text_model.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/mpirun.hpp"
#include "tests/support/run_program.hpp"

namespace quern::llm::tiny {
namespace {

TEST_CASE_METHOD(TextModel, "quern-llm tokenize", "[programs]") {
    const std::string text = "ab\nz<s>";
    CHECK(run("tokenize", {"-p", text}).out == "26 28 25 27\n");
    for (const std::string& saved : {text, as_utf16(text), std::string("\xEF\xBB\xBF") + "ab\r\nz<s>"}) {
        write("text", saved);
        CHECK(run("tokenize", {"-f", *this / "text"}).out == "26 28 25 27\n");
    }
    CHECK(run("tokenize", {}).status == 2);
    CHECK(run("tokenize", {"-f", *this / "missing"}).status == 1);
    add_chat_template();
    CHECK(run("tokenize", {"--chat", "-p", R"([{"role": "user", "content": "c"}])"}).out ==
          "66 29 28 2 27 28 66 30 28\n");
    write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    CHECK_THAT(run("tokenize", {"-p", "a"}).err, ContainsSubstring("tokenizer.json: it is a Git LFS pointer"));
}

TEST_CASE_METHOD(TextModel, "quern-llm generate", "[programs]") {
    const auto sample = [&](const char* seed, const char* top_k = "0") {
        return run("generate", {"-p", "abc", "-n", "12", "--temp", "50", "--seed", seed, "--top-k", top_k});
    };
    const test::Outcome first = sample("1");
    REQUIRE(first.status == 0);
    CHECK(first.out.size() > 1);
    CHECK(sample("1").out == first.out);
    CHECK(sample("2").out != first.out);
    CHECK(sample("1", "1").out == run("generate", {"-p", "abc", "-n", "12"}).out);

    for (const Arguments& wrong : {Arguments{"-p", ""},
                                   {"-p", "a", "--temp", "-1"},
                                   {"-p", "a", "--top-p", "nan"},
                                   {"-p", "a", "--template", "vicuna"},
                                   {"-p", "a", "--raw", "--system", "b"},
                                   {"-p", "a", "--raw", "--template", "chatml"}})
        CHECK(run("generate", wrong).status == 2);
    CHECK_THAT(run("generate", {"-p", "cdefg", "--context", "4"}).err,
               ContainsSubstring("5 tokens, but the context holds 4"));
    CHECK_THAT(run("generate", {"-p", "cdef", "--context", "4"}).err, ContainsSubstring("context of 4 tokens is full"));
}

TEST_CASE_METHOD(TextModel, "an answer runs to its end or the context's, and a cut is said", "[programs]") {
    replace("config.json", R"(embeddings": 48)", R"(embeddings": 300)");
    const test::Outcome whole = run("generate", {"-p", "c"});
    CHECK_THAT(whole.err,
               ContainsSubstring("context of 300 tokens is full") && ContainsSubstring("answer: 300 tokens"));
    CHECK_THAT(run("generate", {"-p", "c", "-n", "5"}).err, ContainsSubstring("stopped, as --max-tokens is 5"));
}

TEST_CASE_METHOD(TextModel, "an answer follows generation_config.json, also after quantize", "[programs]") {
    // Only "d" may come first, and only "d" or "e" after it.
    std::vector<int> barred;
    for (int token = 0; token < static_cast<int>(vocabulary); ++token)
        if (token != 3 && token != 4) barred.push_back(token);
    const auto answer_with = [&](const std::string& rule) {
        write("generation_config.json", fmt::format(R"({{"suppress_tokens": [{}], "begin_suppress_tokens": [4], {}}})",
                                                    fmt::join(barred, ","), rule));
        const Arguments arguments{"-p", "c", "--temp", "1000", "--seed", "1"};
        test::Outcome outcome = run("generate", arguments);
        const test::ScratchFolder folder;
        CHECK(test::run_program("quern-llm", {"quantize", path(), folder / "m.gguf", "f32"}).status == outcome.status);
        Arguments converted = line("generate", arguments);
        converted[2] = folder / "m.gguf";
        CHECK(test::run_program("quern-llm", converted).out == outcome.out);
        return outcome;
    };
    CHECK_THAT(answer_with(R"("eos_token_id": [27, 40, 41, 42, 4])").out, Catch::Matches("d+\n"));
    CHECK_THAT(answer_with(R"("stop_strings": ["de"])").out, Catch::Matches("d+e\n"));
    CHECK_THAT(answer_with(R"("forced_bos_token_id": 0)").err, ContainsSubstring("'forced_bos_token_id' is not"));
}

TEST_CASE_METHOD(TextModel, "a text may come through a pipe", "[programs]") {
    const std::string text = "cdefghijklmnopqrs";
    write("text", text);
    for (const std::string command : {"tokenize", "generate", "perplexity"}) {
        const std::string expected =
            run(command, command == "perplexity" ? Arguments{"-f", *this / "text", "-c", "8"} : Arguments{"-p", text})
                .out;
        REQUIRE(expected.size() > 1);
        for (const char* script : {R"(cat | "$@")", R"(cat | "$@" -f -)", R"("$@" -f <(cat))"}) {
            const Arguments arguments = command == "perplexity" ? Arguments{"-c", "8"} : Arguments{};
            CHECK(test::run_program("quern-llm", line(command, arguments), text, {"bash", "-c", script, "bash"}).out ==
                  expected);
        }
    }
}

TEST_CASE_METHOD(TextModel, "each command takes the pre-tokenizer that a GGUF lacks", "[programs]") {
    add_chat_template();
    const test::ScratchFolder folder;
    const auto quern_llm = [](const Arguments& arguments) {
        return test::run_program("quern-llm", arguments, "cdefghijk");
    };
    const std::string model = folder / "m.gguf", mended = folder / "mended.gguf";
    REQUIRE(quern_llm({"quantize", path(), model, "f32"}).status == 0);
    std::string bytes = folder.read("m.gguf");
    folder.write("m.gguf", bytes.replace(bytes.find("tokenizer.ggml.pre"), 9, "something"));

    for (Arguments arguments :
         {Arguments{"tokenize"}, {"generate", "--exact"}, {"chat", "--exact"}, {"perplexity", "--exact", "-c", "8"}}) {
        arguments.insert(arguments.end(), {"-m", model});
        CHECK_THAT(quern_llm(arguments).err, ContainsSubstring("tokenizer.ggml.pre is missing"));
        arguments.insert(arguments.end(), {"--pre-tokenizer", "gpt-2"});
        CHECK(quern_llm(arguments).status == 0);
    }
    CHECK(quern_llm({"quantize", model, mended, "f32", "--pre-tokenizer", "gpt-2"}).status == 0);
    CHECK(quern_llm({"tokenize", "-m", mended}).out == "2 3 4 5 6 7 8 9 10\n");
    CHECK(quern_llm({"tokenize", "-m", model, "--pre-tokenizer", "abacus"}).status == 2);
    CHECK(quern_llm({"tokenize", "-m", path(), "--pre-tokenizer", "gpt-2"}).status == 2);
}

/// A program with a terminal of its own, which the test types on and reads.
class AtTerminal {
public:
    explicit AtTerminal(Arguments arguments) {
        arguments.insert(arguments.begin(), QUERN_BIN_DIR "/quern-llm");
        std::vector<char*> words;
        for (std::string& argument : arguments) words.push_back(argument.data());
        words.push_back(nullptr);
        process_ = forkpty(&terminal_, nullptr, nullptr, nullptr);
        if (process_ == 0) _exit(execv(words.front(), words.data()));
        REQUIRE(process_ > 0);
    }
    ~AtTerminal() {
        close(terminal_);
        waitpid(process_, nullptr, 0);
    }
    AtTerminal(const AtTerminal&) = delete;
    AtTerminal& operator=(const AtTerminal&) = delete;

    void type(std::string_view keys) const {
        REQUIRE(::write(terminal_, keys.data(), keys.size()) == std::ssize(keys));
    }
    /// What it shows up to `ending`, or until it ends or has been silent for minutes.
    std::string read_past(std::string_view ending) const {
        std::string text;
        pollfd output{.fd = terminal_, .events = POLLIN, .revents = 0};
        for (char c = 0; !text.ends_with(ending) && poll(&output, 1, 300000) > 0 && ::read(terminal_, &c, 1) == 1;)
            text += c;
        return text;
    }
    bool gathers_lines() const {
        termios mode{};
        return tcgetattr(terminal_, &mode) == 0 && (mode.c_lflag & ICANON) != 0;
    }

private:
    int terminal_ = -1, process_ = -1;
};

TEST_CASE_METHOD(TextModel, "a text that a terminal has cut is refused", "[programs]") {
    const AtTerminal tokenize(line("tokenize", {"-f", "-"}));
    tokenize.type(std::string(5000, 'c') + "\n\x04");
    CHECK_THAT(tokenize.read_past("a pipe"), ContainsSubstring("the terminal cut a line"));
}

TEST_CASE_METHOD(TextModel, "a paste into a chat is one message", "[programs]") {
    add_chat_template();
    // No message fits, so the chat tells each one's length.
    const AtTerminal chat(line("chat", {"-c", "8"}));
    chat.read_past("ends the chat.");
    const auto length_of = [&](std::initializer_list<std::string> bursts) {
        for (const std::string& keys : bursts) {
            chat.type(keys);
            std::this_thread::sleep_for(std::chrono::milliseconds(bursts.size() > 1 ? 300 : 0));
        }
        chat.read_past("the message needs ");
        return std::stoi(chat.read_past(" tokens")) - 8;
    };
    CHECK(length_of({"c\r"}) == 1);
    CHECK(length_of({"c\rd\re\r"}) == 5);
    CHECK(length_of({"c\r\n\r\nd", "\n"}) == 4);
    CHECK(length_of({"\x1B[200~c\r", "d\re\x1B[201~", "f\r"}) == 6);
    CHECK(length_of({"\x1B[200~" + std::string(5000, 'c') + "\rd\x1B[201~\r"}) == 5002);
    CHECK(length_of({std::string(5000, 'c') + "\r"}) == 5000);
    CHECK(length_of({"c\\\r", "d\r"}) == 3);
    CHECK(length_of({"cccc\x15"
                     "cd ef\x17\x7F"
                     "é\x7F\x1B[D\r"}) == 2);
    chat.type("ccc");
    chat.read_past("ccc");
    chat.type("\x03");
    chat.read_past("^C");
    CHECK(length_of({"d\r"}) == 1);

    chat.read_past("> ");
    CHECK_FALSE(chat.gathers_lines());
    if (GENERATE(false, true)) {
        chat.type("\x03");
        chat.read_past("^C");
        chat.type("\x03");
    } else {
        chat.type("\x04");
    }
    CHECK_THAT(chat.read_past("the end of the output"), !ContainsSubstring("the message needs"));
    CHECK(chat.gathers_lines());
}

/// Qwen3.5 has recurrent layers, which cannot forget a token.
struct AnyTextModel : TextModel {
    AnyTextModel() : TextModel(GENERATE("tiny-llama", "tiny-qwen35")) {}
};

TEST_CASE_METHOD(AnyTextModel, "quern-llm chat reuses its cache, and drops old turns when it is full", "[programs]") {
    CHECK_THAT(run("chat", {}).err, ContainsSubstring("it has no chat template"));
    add_chat_template();
    const Arguments greedy{"--temp", "0", "-n", "3", "--system", "x"};
    const test::Outcome chat = run("chat", greedy,
                                   "\xEF\xBB\xBF"
                                   "c\r\n\nd\n" +
                                       std::string(60, 'e') + "\n\xFF\n" + std::string(28, 'f'));
    INFO(chat.err);
    REQUIRE(chat.status == 1);
    CHECK_THAT(chat.err, ContainsSubstring("2 of the messages went unanswered"));
    CHECK_THAT(chat.err, ContainsSubstring("[stopped, as --max-tokens is 3]"));
    CHECK_THAT(chat.err, ContainsSubstring("[prompt: 15 tokens"));
    CHECK_THAT(chat.err, ContainsSubstring("cached; answer"));
    CHECK_THAT(chat.err, ContainsSubstring("the message needs 74 tokens, but the context holds 48; it was left out"));
    CHECK_THAT(chat.err, ContainsSubstring("the message is not UTF-8"));
    CHECK_THAT(chat.err, ContainsSubstring("the context of 48 tokens was full, so the oldest 2 turns were dropped"));

    // The first turn has no history, and the last has lost it.
    const auto alone = [&](const std::string& question) {
        Arguments arguments = greedy;
        arguments.insert(arguments.end(), {"-p", question});
        return run("generate", arguments).out;
    };
    const std::string first = alone("c"), last = alone(std::string(28, 'f'));
    CHECK(chat.out.starts_with(first));
    CHECK(chat.out.ends_with(last));
    write("prompt", "<|im_start|>system\nx<|im_end|>\n<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n" +
                        first.substr(0, first.size() - 1) +
                        "<|im_end|>\n<|im_start|>user\nd<|im_end|>\n<|im_start|>assistant\n");
    CHECK(chat.out == first + run("generate", {"-f", *this / "prompt", "--raw", "-n", "3"}).out + last);
}

TEST_CASE_METHOD(AnyTextModel, "quern-llm chat follows a template that rewrites earlier turns, or refuses",
                 "[programs]") {
    add_chat_template();
    write("chat_template.jinja", R"(
        {%- for message in messages %}
            {{- raise_exception('Say more than z') if message.content == 'z' and loop.last }}
            {{- '<|im_start|>' + (message.content if message.role == 'user' else 'x') + '<|im_end|>' }}
        {%- endfor %}
        {{- '<|im_start|>y' }})");
    const test::Outcome chat = run("chat", {"--temp", "0", "-n", "3"}, "c\nz\nd\n");
    CHECK_THAT(chat.err, ContainsSubstring("the model's chat template refuses this chat: Say more than z"));
    // The cache is kept up to the y, where the first answer now has an x.
    CHECK_THAT(chat.err, ContainsSubstring("[prompt: 7 tokens"));
    CHECK_THAT(chat.err, ContainsSubstring("after 4 cached"));
    write("prompt", "<|im_start|>c<|im_end|><|im_start|>x<|im_end|><|im_start|>d<|im_end|><|im_start|>y");
    const test::Outcome afresh = run("generate", {"-f", *this / "prompt", "--raw", "-n", "3"});
    REQUIRE(afresh.status == 0);
    CHECK(chat.out.ends_with(afresh.out));
}

TEST_CASE_METHOD(TextModel, "reasoning in a channel of its own goes to standard error", "[programs]") {
    replace("tokenizer.json", "<s>", "<channel|>");
    replace("tokenizer.json", "<|im_start|>", "<|channel>");
    write("generation_config.json", R"({"suppress_tokens": [27, 66]})");
    const test::Outcome thinking = run("generate", {"-p", "c<|channel>", "--raw", "-n", "5"});
    CHECK(thinking.out == "\n");
    CHECK(run("generate", {"-p", "c<|channel>d<channel|>", "--raw", "-n", "5"}).out.size() > 1);
    // The same tokens under another name.
    replace("tokenizer.json", "<|channel>", "<|other>");
    const std::string plain = run("generate", {"-p", "c<|other>", "--raw", "-n", "5"}).out;
    REQUIRE(plain.size() > 1);
    CHECK_THAT(thinking.err, ContainsSubstring(plain + "\n"));
}

std::string read_past(std::FILE* output, std::string_view ending) {
    std::string text;
    for (int c = 0; !text.ends_with(ending) && (c = std::fgetc(output)) != EOF;) text += static_cast<char>(c);
    return text;
}

TEST_CASE_METHOD(TextModel, "Ctrl-C stops an answer and keeps the chat", "[programs]") {
    add_chat_template();
    // With no token to end it, an answer outgrows the pipe, and so cannot end before the signal comes.
    replace("config.json", R"(embeddings": 48)", R"(embeddings": 200000)");
    replace("tokenizer.json", "<|im_end|>", "<unused>");
    write("input", "c\nd\n");
    const std::string command =
        fmt::format("echo $$; exec '{}/quern-llm' chat -m '{}' --exact --temp 50 -c 200000 -n 200000 <'{}' 2>&1",
                    QUERN_BIN_DIR, path().string(), (*this / "input").string());
    std::FILE* output = popen(command.c_str(), "r");
    REQUIRE(output != nullptr);
    const int process = std::stoi(read_past(output, "\n"));
    read_past(output, " MB\n");
    std::string statistics;
    for (int turn = 0; turn < 2; ++turn) {
        REQUIRE(std::fgetc(output) != EOF);
        kill(process, SIGINT);
        CHECK(read_past(output, "[interrupted]\n").ends_with("[interrupted]\n"));
        statistics = read_past(output, "]\n");
    }
    CHECK_THAT(statistics, ContainsSubstring("cached"));
    CHECK(pclose(output) == 0);
}

TEST_CASE_METHOD(TextModel, "on MPI, rank 0 alone prints, and answers as one process does", "[programs][mpi]") {
    if (!test::has_mpi()) SKIP("it needs a build with MPI, and mpirun");
    Arguments arguments{"-p", "abc", "-n", "12"};
    const test::Outcome alone = run("generate", arguments);
    arguments.emplace_back("--mpi");
    // Only rank 0 gets the standard input.
    arguments.erase(arguments.begin(), arguments.begin() + 2);
    const test::Outcome job = test::run_program("quern-llm", line("generate", arguments), "abc", test::mpirun(2));
    INFO(job.err);
    REQUIRE(job.status == 0);
    CHECK(job.out.size() > 1);
    CHECK(job.out == alone.out);
    CHECK_THAT(job.err, ContainsSubstring("as one of 2 ranks"));
    CHECK(job.err.find("prompt: ") == job.err.rfind("prompt: "));
}

TEST_CASE_METHOD(TextModel, "a rank that is killed ends the job with a message", "[programs][mpi]") {
    if (!test::has_mpi()) SKIP("it needs a build with MPI, and mpirun");
    replace("config.json", R"(embeddings": 48)", R"(embeddings": 200000)");
    const std::string rank = fmt::format("'{}/quern-llm' generate -m '{}' --exact --mpi -p c --temp 50 -n 199000",
                                         QUERN_BIN_DIR, path().string());
    const std::string command =
        fmt::format(R"({0} {1} : -n 1 sh -c 'echo $$ >"$0"; exec "$@"' '{2}' {1} </dev/null 2>&1)",
                    test::mpirun_line(1), rank, (*this / "process").string());
    std::FILE* output = popen(command.c_str(), "r");
    REQUIRE(output != nullptr);
    REQUIRE_THAT(read_past(output, " MB\n"), ContainsSubstring("as one of 2 ranks"));
    kill(std::stoi(read("process")), SIGKILL);
    CHECK_THAT(read_past(output, "the end of the output"), ContainsSubstring("rank 1"));
    const int status = pclose(output);
    CHECK(status != 0);
    CHECK(WEXITSTATUS(status) != 124);
}

TEST_CASE_METHOD(TextModel, "quern-llm perplexity", "[programs]") {
    write("text", "cdefghijklmnopqrs\n");
    const test::Outcome outcome = run("perplexity", {"-f", *this / "text", "-c", "8"});
    CHECK_THAT(outcome.err, ContainsSubstring("scored 6 tokens, in 2 chunks of 8"));
    CHECK(outcome.out.starts_with("perplexity "));
    CHECK_THAT(run("perplexity", {"-f", *this / "text"}).err, ContainsSubstring("has 17 tokens, but a chunk has 48"));
    CHECK(run("perplexity", {"-f", *this / "text", "-c", "2"}).status == 2);
}

TEST_CASE_METHOD(TextModel, "quern-llm quantize", "[programs]") {
    const std::string out = *this / "out.gguf";
    const auto quantize = [](const Arguments& arguments) { return test::run_program("quern-llm", arguments); };
    CHECK_THAT(quantize({"quantize", path(), out, "Q4_0"}).err, ContainsSubstring("2 f16, 13 q4_0, 1 q8_0"));
    const Expected expected("tiny-llama");
    CHECK(logits_on_host(load(out), expected.tokens) == logits_on_host(load(path(), {.quant = q4_0}), expected.tokens));
    CHECK(quantize({"tokenize", "-m", out, "-p", "ab\nz<s>"}).out == "26 28 25 27\n");

    CHECK_THAT(quantize({"quantize", out, out + "2", "q8_0"}).err, ContainsSubstring("is quantized already"));
    CHECK(quantize({"quantize", out, out, "q8_0"}).status == 2);
    CHECK_THAT(quantize({"quantize", path(), *this / "tokenizer.json", "q8_0"}).err, ContainsSubstring("replace"));
    CHECK_THAT(quantize({"quantize", path(), out, "q8_0", "--imatrix", out}).err, ContainsSubstring("replace"));
    CHECK(quantize({"quantize", path(), out, "q7"}).status == 2);
    CHECK_THAT(quantize({"quantize", path(), *this / "no/folder.gguf", "f16"}).err, ContainsSubstring("cannot write"));
}

}  // namespace
}  // namespace quern::llm::tiny
