#include "runtime/src/device/compile_helpers.hpp"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstdlib>

#include "quern/compile_helpers.hpp"
#include "runtime/src/os/own_copy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

/// The fewest that get a helper. The test program is no helper, so each copy that is started for them fails.
std::vector<detail::CompileJob> six_jobs() {
    std::vector<detail::CompileJob> jobs;
    jobs.reserve(6);
    for (int i = 0; i < 6; ++i)
        jobs.push_back({fmt::format("kernel void k(global int* x) {{ *x = {}; }}", i), {.is_built_in = true}});
    return jobs;
}

constexpr std::int64_t plenty_of_bytes = std::int64_t{1} << 40;

TEST_CASE("a helper takes the programs that are left, and they are then found in the cache", "[helpers]") {
    if (detail::OwnCopy::spare_cores() == 0) SKIP("needs two cores");
    const ScratchFolder cache;
    const Device own = Device::find(device().name(), {.cache_directory = cache.path(), .self_contained_cache = true});
    detail::Context& context = detail::Context::of(own);
    const bool has_help = GENERATE(true, false);
    const std::filesystem::path of_killed_process = cache / "jobs" / "old";
    create_directories(of_killed_process);
    last_write_time(of_killed_process, last_write_time(of_killed_process) - std::chrono::hours(2));

    std::vector<std::int64_t> reports;
    const auto on_progress = [&](std::int64_t done, std::int64_t /*total*/) {
        reports.push_back(done);
        if (!has_help || reports.size() > 1) return;
        const std::filesystem::path jobs = std::filesystem::directory_iterator(cache / "jobs")->path();
        // A process that is no copy of its parent takes none.
        CHECK(run_program("quern-llm", {"--quern-compile-helper", jobs.string(), "6"}).status == 0);
        CHECK(exists(jobs / "5"));
        detail::help_compile(jobs, 6);
    };
    const Driver driver;
    REQUIRE(compile_side_by_side(context, six_jobs(), plenty_of_bytes, on_progress));
    CHECK(reports == (has_help ? std::vector<std::int64_t>{1, 6} : std::vector<std::int64_t>{1, 2, 3, 4, 5, 6, 6}));
    for (const auto& [source, hints] : six_jobs()) context.programs().get(source, hints);
    CHECK(driver.create_from_source.calls() == 6);
    CHECK(is_empty(cache / "jobs"));
    CHECK(!compile_side_by_side(context, six_jobs(), plenty_of_bytes, on_progress));
}

TEST_CASE("there are no helpers without memory to spare, or a cache that can be written", "[helpers]") {
    const ScratchFolder folder;
    folder.write("file", "");
    const auto has_helpers = [](const std::filesystem::path& cache, std::int64_t spare_bytes) {
        const Device own = Device::find(device().name(), {.cache_directory = cache});
        return compile_side_by_side(detail::Context::of(own), six_jobs(), spare_bytes, [](auto, auto) {});
    };
    CHECK(!has_helpers(folder.path(), 1 << 30));
    CHECK(!has_helpers(folder / "file" / "cache", plenty_of_bytes));
}

TEST_CASE("a process that allows helpers for the test below", "[.]") {
    const ScratchFolder cache;
    const Device own = Device::find(device().name(), {.cache_directory = cache.path()});
    Graph g;
    const Value x = g.input("x", f32, {3}), y = x + g.constant({10, 20, 30});
    REQUIRE(!serve_as_compile_helper(1, std::array{"app"}.data()));
    Driver driver;
    driver.create_buffer.fail(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    Plan plan = compile(g, {y}, own);
    CHECK(result_for(plan, x, std::vector<float>{1, 2, 3}, y) == std::vector<float>{11, 22, 33});
}

TEST_CASE("weights that find no room beside the helpers are loaded after them", "[helpers]") {
    const std::string command = fmt::format("'{}' 'a process that allows helpers*' >/dev/null",
                                            std::filesystem::read_symlink("/proc/self/exe").string());
    CHECK(std::system(command.c_str()) == 0);  // NOLINT(cert-env33-c)
}

TEST_CASE("a program gives the same logits with helpers, and needs none the next time", "[helpers]") {
    if (detail::OwnCopy::spare_cores() == 0) SKIP("needs two cores");
    if (device().capabilities().memory_bytes < std::int64_t{3} << 30) SKIP("needs 3 GiB on the device");
    const ScratchFolder folder;
    const std::string model = QUERN_FIXTURES "/tiny-llama/model.gguf";
    // Fewer tokens could all be one persistent kernel.
    std::string tokens = "0";
    for (int token = 1; token < 40; ++token) tokens += "," + std::to_string(token);
    const auto log_of_run = [&](const std::string& out) {
        const Outcome outcome = run_program(
            "quern-llm", {"logits", "-m", model, "--tokens", tokens, "--out", folder / out}, "",
            {"env", "QUERN_LOG=info", "QUERN_COMPILE_HELPERS=1", "QUERN_CACHE_DIR=" + (folder / "cache").string()});
        CHECK(outcome.status == 0);
        return outcome.err;
    };
    CHECK_THAT(log_of_run("first.npy"), ContainsSubstring("with 1 helpers"));
    CHECK_THAT(log_of_run("second.npy"), !ContainsSubstring("helpers"));
    CHECK(folder.read("first.npy") == folder.read("second.npy"));
    CHECK(is_empty(folder / "cache" / "jobs"));
}

}  // namespace
}  // namespace quern::test
