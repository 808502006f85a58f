// Command lines that would lose a file, or do something other than what was meant.
#include <fmt/core.h>
#include <sys/stat.h>

#include <future>

#include "common/read_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

namespace fs = std::filesystem;

bool has_whisper() { return fs::exists(QUERN_BIN_DIR "/quern-whisper"); }

/// A folder in which commands run. The files are no models, since a refusal comes before any is read.
struct CommandFolder : ScratchFolder {
    CommandFolder() {
        for (const char* name : {"m.gguf", "p.csv", "text", "s-00001-of-00002.gguf", "s-00002-of-00002.gguf",
                                 "hf/config.json", "hf/shard.bin", "blob", "data/t10k-labels-idx1-ubyte.gz"})
            write(name, "kept");
        write("hf/model.safetensors.index.json", R"({"weight_map": {"w": "shard.bin"}})");
        fs::create_symlink("../blob", *this / "hf/tokenizer.json");
        for (const char* name : {"soft", "soft.csv"}) fs::create_symlink("m.gguf", *this / name);
        fs::create_symlink("new.csv", *this / "dangling");
        fs::create_symlink(".", *this / "here");
        fs::create_hard_link(*this / "m.gguf", *this / "hard");
    }

    /// `line` is a program's name and the rest of a shell command.
    Outcome run(const std::string& line) const {
        const std::size_t space = line.find(' ');
        const std::string script = fmt::format(R"(cd '{}' && exec "$0" {})", path().string(), line.substr(space + 1));
        return run_program(line.substr(0, space), {}, "", {"sh", "-c", script});
    }
    void check_fails(const std::string& line, int status, const std::string& cause) const {
        CAPTURE(line);
        const Outcome outcome = run(line);
        CHECK(outcome.status == status);
        CHECK(outcome.out.empty());
        CHECK_THAT(outcome.err, ContainsSubstring(cause));
    }
};

TEST_CASE_METHOD(CommandFolder, "no output replaces an input or another output", "[faults][programs]") {
    if (!has_whisper()) SKIP("needs quern-whisper");
    for (const char* line : {"quern-llm logits -m m.gguf --tokens 1,2 --out m.gguf",
                             "quern-llm export -m m.gguf --out soft",
                             "quern-llm export -m soft --out hard",
                             "quern-llm export -m m.gguf --out here/hf/../m.gguf",
                             "quern-llm export -m m.gguf --out /dev/stdout >>m.gguf",
                             "quern-llm export -m m.gguf --out text <text",
                             "quern-llm export -m m.gguf --out text >>text",
                             "quern-llm export -m s-00001-of-00002.gguf --out s-00002-of-00002.gguf",
                             "quern-llm export -m hf --out hf/config.json",
                             "quern-llm export -m hf --out hf/shard.bin",
                             "quern-llm export -m hf --out hf/model.safetensors",
                             "quern-llm export -m hf/ --out blob",
                             "quern-llm quantize m.gguf text q8_0 --imatrix text",
                             "quern-llm generate -m m.gguf -f p.csv --profile p",
                             "quern-llm perplexity -m m.gguf -f p.csv --profile p",
                             "quern-llm logits -m m.gguf --tokens 1 --out new.trace.json --profile here/new",
                             "quern-llm logits -m m.gguf --tokens 1 --out dangling --profile new",
                             "quern-llm logits -m m.gguf --tokens 1 --out new --profile soft",
                             "quern-whisper text -m hf -o hf/config.json",
                             "quern-whisper - -m hf -o text <text",
                             "quern-whisper soft -m hf -o hard",
                             "quern-train --data data --checkpoint data/t10k-labels-idx1-ubyte.gz",
                             "quern-train --checkpoint p.csv --profile p",
                             "quern-bench graph p.csv --profile p",
                             "quern-bench llm -m p.csv --profile p"})
        check_fails(line, 2, "would replace");
    for (const char* name : {"m.gguf", "p.csv", "text", "blob", "hf/config.json"}) CHECK(read(name) == "kept");
}

TEST_CASE_METHOD(CommandFolder, "an output may lie beside its inputs, or be standard output", "[faults][programs]") {
    fs::copy(QUERN_FIXTURES "/tiny-llama", *this / "tiny");
    for (const char* out : {"tiny/graph", "tiny/graph", "/dev/null", "- >redirected", "/dev/stdout >>text"}) {
        CAPTURE(out);
        CHECK(run(fmt::format("quern-llm export -m tiny --out {}", out)).status == 0);
    }
    CHECK((read("redirected") == read("tiny/graph")));
    CHECK((read("text") == "kept" + read("tiny/graph")));
}

TEST_CASE_METHOD(CommandFolder, "an output that cannot be written is found before any work", "[faults][programs]") {
    for (const char* line : {"quern-llm logits -m m.gguf --tokens 1 --out new --profile missing/p",
                             "quern-llm export -m m.gguf --out missing/graph", "quern-llm export -m m.gguf --out hf",
                             "quern-train --data data --checkpoint missing/saved"})
        check_fails(line, 1, "cannot write");
    CHECK_FALSE(fs::exists(*this / "new"));
}

TEST_CASE_METHOD(CommandFolder, "a mistake in a command is status 2, with a hint", "[faults][programs]") {
    if (!has_whisper()) SKIP("needs quern-whisper");
    const std::vector<std::pair<std::string, std::string>> mistakes{
        {"quern-llm generate -hf a/b -p x", "did you mean --model?"},
        {"quern-llm generate -m m.gguf -prompt", "did you mean --prompt?"},
        {"quern-llm generate -m m.gguf -p x --temperature 0", "did you mean --temp?"},
        {"quern-llm generate -m m.gguf -p=x", "put a space before its value"},
        {"quern-llm generate -m m.gguf -p two words", "'words' belongs to no flag"},
        {"quern-llm generate -m m.gguf -p --raw", "write --prompt=--raw"},
        {"quern-llm generate -m m.gguf --prompt= --raw", "--prompt needs a value"},
        {"quern-llm generate -m m.gguf -p x --prompt y", "--prompt is given twice"},
        {"quern-llm generate -m m.gguf -p x --raw=no", "--raw takes no value"},
        {"quern-llm generate -m m.gguf -p x --temp ''", "not a finite number"},
        {"quern-llm generate -m m.gguf -p x ++", "'++' belongs to no flag"},
        {"quern-llm generate --bogus --help", "no flag --bogus"},
        {"quern-llm generat --help", "did you mean generate?"},
        {"quern-llm -m m.gguf generate", "a command comes first"},
        {"quern-llm export -m m.gguf -o ''", "needs a file name"},
        {"quern-llm export -m m.gguf -out", "did you mean --out?"},
        {"quern-whisper text -m hf -osrt", "did you mean --format?"},
        {"quern-train --checkpoint ''", "needs a file name"},
        {"quern-train -help", "did you mean --help?"},
        {"quern-info inspect a b", "'b' belongs to no flag"},
        {"quern-info devices ops", "'ops' belongs to no flag"},
        {"quern-bench ops --list --growth", "excludes"},
        {"quern-bench ops --list 'no such case'", "no case has"}};
    for (const auto& [line, hint] : mistakes) check_fails(line, 2, hint);
}

TEST_CASE_METHOD(CommandFolder, "values may look like flags, and numbers or paths follow a letter",
                 "[faults][programs]") {
    // These get as far as the model.
    for (const char* line :
         {"quern-llm generate -m m.gguf -n5 -p -x", "quern-llm generate --model=m.gguf --prompt=--raw",
          "quern-llm generate -m m.gguf -p '- a list' --seed 1", "quern-info inspect -- m.gguf",
          "quern-llm generate -mm.gguf -p'two words'",
          "quern-llm generate -m./m.gguf -p '-m names it. --seed=1 does not'"})
        check_fails(line, 1, "m.gguf");
}

TEST_CASE("text is read from a FIFO as from a file", "[faults][files]") {
    const ScratchFolder folder;
    REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
    const std::string line(100000, 'x');
    auto writer = std::async(std::launch::async, [&] { folder.write("pipe", "\xEF\xBB\xBF" + line + "\r\n"); });
    CHECK((programs::read_text(folder / "pipe") == line + "\n"));
    writer.get();
}

}  // namespace
}  // namespace quern::test
