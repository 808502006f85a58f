#include <limits>

#include "benchmarks/tune/search.hpp"
#include "graph/src/compile/tuning_file.hpp"
#include "graph/src/plan/planner.hpp"
#include "quern/op_registry.hpp"
#include "runtime/src/os/os.hpp"
#include "tests/support/described.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/quick_refusal.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

using Floats = std::vector<float>;

constexpr std::int64_t slow = 1, quick = 2, wrong = 3, unbuildable = 4;

/// Adds as the generic variant does, but in the way that its knob says. Only the smaller of two tasks can go wrong.
std::vector<Launch> moody_add(const Call& call, Workspace& workspace) {
    const std::int64_t mood = workspace.choose("mood", {slow, quick, wrong, unbuildable}, slow);
    const bool can_fail = call.outputs[0].shape[0] == 4;
    if (can_fail && mood == unbuildable) return {Launch{"lib/common.cl", "no_such_function"}.pass("unused", 1)};
    const auto& op = OpRegistry::standard()[can_fail && mood == wrong ? "mul" : "add"];
    const Launch launch = op.variants.back().dispatch(call, workspace).front();
    return std::vector(mood == slow ? 50 : 1, launch);
}

/// Two sums of different sizes, each with a knob of its own.
struct Sums {
    explicit Sums(Family family = device().capabilities().family) : graph(registry(family)) {}

    static OpRegistry registry(Family family) {
        OpRegistry ops = OpRegistry::standard();
        ops.add_variant("add", {family, "moody", moody_add});
        return ops;
    }

    std::vector<bench::TunedKnob> search(const std::string& filter, float value = 5) {
        const auto feed = [&](Plan& plan, std::int64_t) {
            plan.set(row, Floats(4, value));
            plan.set(rows, Floats(8, 1));
        };
        return bench::search_knobs({graph, total, feed}, device(), {.fuse = false},
                                   {.filter = filter, .tell = [&](const std::string& line) { told += line + '\n'; }});
    }

    Graph graph;
    Value row = graph.input("row", f32, {4}), rows = graph.input("rows", f32, {2, 4});
    Value total = row + row + rows;
    std::string told;
};

Device device_caching_in(const std::filesystem::path& folder) { return Device::best({.cache_directory = folder}); }

}  // namespace

TEST_CASE("tuning keeps the quickest candidate, and drops only those at fault", "[tune]") {
    Sums sums;
    const Warnings warnings;
    const auto knobs = sums.search("");
    REQUIRE(knobs.size() == 2);
    const bench::TunedKnob &sound = knobs[0], &faulty = knobs[1];
    CHECK(sound.microseconds.size() == 4);
    CHECK(sound.winner != slow);
    CHECK(faulty.usual == slow);
    CHECK(faulty.winner == quick);
    CHECK(faulty.microseconds.size() == 2);
    CHECK_THAT(sums.told, ContainsSubstring("dropped 3 for " + faulty.key + ": its result is wrong") &&
                              ContainsSubstring("dropped 4 for " + faulty.key + ": its variant gave way"));
    CHECK_THAT(sums.told, !ContainsSubstring(sound.key));
}

TEST_CASE("tuning searches only the knobs that match its filter", "[tune]") {
    Sums sums;
    CHECK(sums.search("f32[2, 4]").size() == 1);
    CHECK(sums.search("no such knob").empty());
}

TEST_CASE("tuning refuses a workload whose own result is not finite", "[tune]") {
    CHECK_ERROR(Error, "not finite", Sums().search("", std::numeric_limits<float>::infinity()));
}

TEST_CASE("stored tuning comes back, and compile follows it", "[tune]") {
    const ScratchFolder cache;
    const Device tuned = device_caching_in(cache.path());
    CHECK(detail::load_tuning(tuned).empty());

    const Sums sums;
    detail::Tuning tuning{{"a key: with [spaces, 2]", -7}};
    const auto blueprint = detail::Planner({tuned.capabilities(), {.fuse = false}}).plan(sums.graph, {sums.total});
    for (const auto& [key, knob] : blueprint.knobs) tuning[key] = quick;
    const auto explain = [&] { return compile(sums.graph, {sums.total}, tuned, {.fuse = false}).explain(); };
    CHECK_THAT(explain(), ContainsSubstring("\n100 steps"));
    detail::save_tuning(tuned, tuning);
    CHECK(detail::load_tuning(device_caching_in(cache.path())) == tuning);
    CHECK_THAT(explain(), ContainsSubstring("\n2 steps"));
}

// The file must never be made again. It holds later releases to the form of the keys too.
TEST_CASE("a tuning file of version 1 is still followed", "[tune]") {
    const auto tuning = detail::parse_tuning(detail::read_file(QUERN_FIXTURES "/tuning-1.txt").value());
    const Sums sums(Family::generic);
    const auto knobs = detail::Planner({mali_g610(), {.fuse = false}, {tuning}}).plan(sums.graph, {sums.total}).knobs;
    REQUIRE(knobs.size() == 2);
    for (const auto& [key, knob] : knobs) {
        INFO(key);
        CHECK(knob.value == quick);
    }
    CHECK(detail::parse_tuning("quern tuning 1\r\n-7 a key\r\n") == detail::Tuning{{"a key", -7}});
    CHECK_ERROR(FileError, "of version 2, and this Quern reads up to version 1",
                detail::parse_tuning("quern tuning 2\nnew"));
    const std::string endless(5 << 20, '\n');
    check_quick_refusal("more than 4194304 bytes", [&] { detail::parse_tuning(endless); });
}

TEST_CASE("a damaged tuning file is ignored with a warning", "[tune]") {
    const ScratchFolder cache;
    const Device tuned = device_caching_in(cache.path());
    for (const char* text : {"", "quern tuning x\n1 key\n", "quern tuning 1\n1 cut sho", "quern tuning 1\nkey\n",
                             "quern tuning 1\n12\n", "quern tuning 1\n99999999999999999999 key\n"}) {
        CAPTURE(text);
        cache.write(detail::tuning_path(tuned).lexically_relative(cache.path()), text);
        const Warnings warnings;
        CHECK(detail::load_tuning(tuned).empty());
        CHECK_THAT(warnings.text(), ContainsSubstring("damaged"));
    }
}

TEST_CASE("tuning cannot be stored without a cache folder", "[tune]") {
    CHECK_ERROR(FileError, "QUERN_CACHE_DIR", detail::save_tuning(device_caching_in({}), {}));
}

}  // namespace quern::test
