// quern-bench as a user runs it. No test here depends on how long anything takes.
#include "quern/weight_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {

TEST_CASE("quern-bench ops reports the chosen rows beside the device's limits", "[bench]") {
    const Outcome outcome = run_program("quern-bench", {"ops", "argmax 1x151936 ", "--json"});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("\"read_gb_per_s\"") && ContainsSubstring("\"generic/reduce\""));
    CHECK_THAT(outcome.out, !ContainsSubstring("mul_mat") && !ContainsSubstring("null"));
}

TEST_CASE("quern-bench ops times an op that has no operands", "[bench]") {
    CHECK(run_program("quern-bench", {"ops", "arange", "--growth"}).status == 0);
}

TEST_CASE("quern-bench ops --growth compares a case with a tenth of it", "[bench]") {
    const Outcome outcome = run_program("quern-bench", {"ops", "argmax 1x1519360", "--growth"});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("10.0 times the work"));
    CHECK(run_program("quern-bench", {"ops", "no such case", "--growth"}).status == 2);
}

TEST_CASE("quern-bench llm --sequences decodes them together", "[bench]") {
    const std::string model = QUERN_FIXTURES "/tiny-llama";
    const std::vector<std::string> line{"llm", "-m", model,  "--exact", "-p", "0,5",    "-n",
                                        "3",   "-d", "30,0", "-r",      "1",  "--json", "--sequences"};
    const auto with = [&](const std::vector<std::string>& rest) {
        std::vector<std::string> arguments = line;
        arguments.insert(arguments.end(), rest.begin(), rest.end());
        return run_program("quern-bench", arguments);
    };
    const Outcome outcome = with({"3"});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out,
               ContainsSubstring("\"sequences\": 3") && !ContainsSubstring("\"decode_tokens_per_s\": null"));
    CHECK(with({"0"}).status == 2);
    CHECK(with({"3", "--mask"}).status == 2);
}

TEST_CASE("quern-bench graphs lists its rows, and refuses arguments that make no sense", "[bench]") {
    const Outcome outcome = run_program("quern-bench", {"graphs", "bert f16,unet", "--list"});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("bert f16 32x128") && ContainsSubstring("unet f32 2") &&
                                ContainsSubstring("fastest") && !ContainsSubstring("bert f32"));
    CHECK(run_program("quern-bench", {"graphs", "no such network"}).status == 2);
    CHECK(run_program("quern-bench", {"graphs", "--list", "--precision", "quick"}).status == 2);
}

TEST_CASE("quern-bench graphs compares two spellings, and saves what a peer needs", "[bench]") {
    const ScratchFolder folder;
    const Outcome outcome =
        run_program("quern-bench", {"graphs", "transpose favoured f32 1,transpose ordinary f32 1", "--ms", "0",
                                    "--json", "--steps", "--save", folder.path().string()});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("\"over_favoured\""));
    CHECK_THAT(outcome.err, ContainsSubstring("mul_mat+tanh"));
    const auto saved = [&](const std::string& name) {
        return WeightFile::open(folder.path() / ("spelling-transpose-ordinary-" + name + ".safetensors"));
    };
    CHECK(saved("f32").weights().size() == 8);
    CHECK(saved("f32-1").names() == std::vector<std::string>{"result", "x"});
}

TEST_CASE("quern-bench tune says when there is nothing to tune", "[bench]") {
    const Outcome outcome =
        run_program("quern-bench", {"tune", "--synthetic", "smol-135m", "--quant", "q4_0", "no such knob"});
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring("has no knobs"));
}

TEST_CASE("quern-bench refuses arguments that make no sense", "[bench]") {
    CHECK(run_program("quern-bench", {"ops", "no such case"}).status == 2);
    CHECK(run_program("quern-bench", {"tune"}).status == 2);
    CHECK(run_program("quern-bench", {"ops", "--list", "--split", "1"}).status == 2);
    CHECK(run_program("quern-bench", {"tune", "--synthetic", "smol-135m", "--quant", "q4_0", "-c", "8"}).status == 2);
}

TEST_CASE("quern-bench takes a Hugging Face name as the other programs do", "[bench]") {
    const Outcome outcome = run_program("quern-bench", {"llm", "-m", "no/such-model"}, "", {"env", "HF_HUB_OFFLINE=1"});
    CHECK_THAT(outcome.err, ContainsSubstring("no/such-model is not in the cache"));
}

}  // namespace quern::test
