// quern-bench as a user runs it. No test here depends on how long anything takes.
#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"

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
