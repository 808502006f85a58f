// A language model on several devices and ranks, against transformers' logits.
#include <algorithm>

#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device_lists.hpp"
#include "tests/support/mpirun.hpp"
#include "tests/support/run_program.hpp"
#include "tests/support/thread_job.hpp"

namespace quern::llm::tiny {
namespace {

using Words = std::vector<std::string>;

/// A long feed, whose batches overlap, and then tokens one by one.
void check_split_session(const std::string& name, const std::vector<Device>& devices) {
    const Expected expected(name);
    const CompileOptions options{.precision = Precision::exact, .shares = std::vector<double>(devices.size(), 1)};
    Session session(load(name), devices, {.batch = 5, .logits = Logits::all, .compile = options});
    INFO(session.explain());
    CHECK_THAT(session.explain(), ContainsSubstring("Stage " + std::to_string(devices.size() - 1)));
    for (const std::size_t piece : {expected.tokens.size(), std::size_t{1}})
        CHECK(worst_error(feed_in_pieces(session, expected.tokens, piece), expected.logits) < equivalent);
}

void check_batches_overlap(const std::vector<Device>& devices) {
    const auto options_for = [](const std::shared_ptr<Cluster>& cluster) {
        const CompileOptions options{.precision = Precision::exact, .shares = {1, 1, 1}};
        return SessionOptions{.batch = 5, .logits = Logits::all, .compile = options, .cluster = cluster};
    };
    const auto serve_as = [&](const Device& device, const std::shared_ptr<Cluster>& cluster) {
        serve_session(load("tiny-llama"), device, options_for(cluster));
    };
    const Expected expected("tiny-llama");
    const Model model = load("tiny-llama");
    const test::ThreadJob job(serve_as, devices);
    Session session(model, job.device(), options_for(job.cluster()));

    job.cluster()->calls.clear();
    constexpr std::size_t tokens = 12;
    const auto logits = session.feed(std::span(expected.tokens).first(tokens));
    CHECK(worst_error(logits, std::span(expected.logits).first(tokens * vocabulary)) < equivalent);
    // Of the three batches, rank 1 is given the next before rank 2 is waited for.
    CHECK(job.cluster()->calls == ">1<1>1>2<1<2>1>2<1<2>2<2");
}

// In one case, so that both use the same kernels.
TEST_CASE("logits on three devices are those of one, and a prompt's batches overlap", "[llm][stages]") {
    check_split_session("tiny-llama", test::device_lists()[0].devices);
    check_batches_overlap(test::device_lists()[0].devices);
}

TEST_CASE("logits on a GPU and PoCL are those of one device", "[llm][stages]") {
    const std::vector<Device> devices = test::gpu_and_pocl();
    if (devices.empty()) SKIP("it needs both a GPU and PoCL");
    check_split_session("tiny-llama", devices);
    check_split_session("tiny-llama", {devices[1], devices[0]});
}

TEST_CASE("every architecture runs on several devices", "[llm][stages][.slow]") {
    for (const char* name : {"tiny-gemma3", "tiny-gpt2", "tiny-mistral", "tiny-qwen2", "tiny-qwen3", "tiny-qwen3-moe"})
        for (const test::DeviceList& list : test::device_lists()) {
            INFO(name << " on " << list.name);
            check_split_session(name, {list.devices[0], list.devices[1]});
        }
}

/// `quern-llm logits` for tiny-llama's prompt.
class LogitsCommand {
public:
    Words arguments(const Words& more, const std::string& model = fixtures / "tiny-llama") const {
        Words words{"logits",  "-m", model,    "--tokens", expected_.token_list(), "--out", folder_ / "logits.npy",
                    "--batch", "5",  "--exact"};
        words.insert(words.end(), more.begin(), more.end());
        return words;
    }

    test::Outcome run(const Words& launcher, const Words& words) const {
        return test::run_program("quern-llm", words, "", launcher);
    }

    void check(const Words& launcher, Words more, const std::string& plan_has) const {
        more.emplace_back("--explain");
        const test::Outcome outcome = run(launcher, arguments(more));
        INFO(outcome.err);
        REQUIRE(outcome.status == 0);
        CHECK_THAT(outcome.err, ContainsSubstring(plan_has));
        const std::string npy = folder_.read("logits.npy");
        const auto values = std::as_bytes(std::span(npy)).last(expected_.logits.size() * sizeof(float));
        CHECK(worst_error(decode(f32, values), expected_.logits) < equivalent);
        std::filesystem::remove(folder_ / "logits.npy");
    }

    bool wrote_nothing() const { return std::filesystem::is_empty(folder_.path()); }

private:
    Expected expected_{"tiny-llama"};
    test::ScratchFolder folder_;
};

bool has_pocl() { return Device::all().back().capabilities().platform == "Portable Computing Language"; }

TEST_CASE("quern-llm splits a model over two PoCL devices", "[programs][stages]") {
    if (!has_pocl()) SKIP("it needs PoCL as the last device");
    const std::vector<Device> all = Device::all();
    const std::string both = std::to_string(all.size() - 1) + "," + std::to_string(all.size());
    const LogitsCommand command;
    const Words two_devices{"env", "POCL_DEVICES=pthread pthread"};
    if (test::run_program("quern-info", {"devices"}, "", two_devices).out.find(std::to_string(all.size()) + ": ") ==
        std::string::npos)
        SKIP("this PoCL does not make a second device");
    command.check(two_devices, {"--device", both}, "from stage 0 directly");
    CHECK(command.run({}, command.arguments({"--device", "0,"})).status == 2);
    CHECK(command.run({}, command.arguments({"--device", "0,0", "--split", "1,x"})).status == 2);
}

test::Outcome bench_in_one_gib(const std::string& model) {
    const Words words{"llm", "--synthetic", model, "--quant", "f16", "-p", "8", "-n", "8", "--device", "portable"};
    return test::run_program("quern-bench", words, "", {"env", "POCL_MEMORY_LIMIT=1"});
}

TEST_CASE("llama-1b in f16 is refused on a PoCL of 1 GiB", "[programs][stages]") {
    if (!has_pocl()) SKIP("it needs PoCL as the last device");
    const test::Outcome outcome = bench_in_one_gib("llama-1b");
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, ContainsSubstring("the plan needs 2.") && ContainsSubstring("has 1.0 GiB free"));
}

TEST_CASE("two layers of llama-1b in f16 run on a PoCL of 1 GiB", "[programs][stages][.slow]") {
    if (!has_pocl()) SKIP("it needs PoCL as the last device");
    const test::Outcome outcome = bench_in_one_gib("llama-1b-2-layers");
    INFO(outcome.err);
    CHECK(outcome.status == 0);
}

TEST_CASE("logits on two and three MPI ranks are those of one device", "[programs][stages][mpi]") {
    if (!test::has_mpi()) SKIP("it needs a build with MPI, and mpirun");
    const LogitsCommand command;
    command.check(test::mpirun(2), {"--mpi"}, "On rank 1");
    command.check(test::mpirun(3), {"--mpi"}, "On rank 2");
}

TEST_CASE("an error on one MPI rank ends the job with its cause", "[programs][stages][mpi]") {
    if (!test::has_mpi()) SKIP("it needs a build with MPI, and mpirun");
    const LogitsCommand command;
    const std::string program = QUERN_BIN_DIR "/quern-llm";
    const auto expect = [&](const std::string& first_model, const std::string& second_model, const char* cause) {
        Words words = command.arguments({"--mpi", ":", "-n", "1", program}, fixtures / first_model);
        std::ranges::copy(command.arguments({"--mpi"}, fixtures / second_model), std::back_inserter(words));
        const test::Outcome outcome = command.run(test::mpirun(1), words);
        CHECK(outcome.status == 1);
        CHECK_THAT(outcome.err, ContainsSubstring(cause));
        CHECK(command.wrote_nothing());
    };
    expect("tiny-llama", "tiny-qwen2", "rank 1 holds another graph");
    expect("tiny-llama", "missing.gguf", "missing.gguf: there is no such file");
    expect("missing.gguf", "tiny-llama", "rank 0 has left the job");
}

}  // namespace
}  // namespace quern::llm::tiny
