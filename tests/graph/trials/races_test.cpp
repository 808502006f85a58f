// Variants that do their work many times over stand in for kernels that a device dislikes.
#include <fmt/format.h>

#include <future>

#include "graph/src/trials/heat.hpp"
#include "graph/src/trials/race_budget.hpp"
#include "ops/src/core/registry_details.hpp"
#include "tests/graph/trials/pretending.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

struct Entrant {
    std::string name;
    /// How often it computes a product of one row, and one of more.
    int one_row = 1, many_rows = 1;
    bool wants_tiles = true;
};

OpRegistry registry_of(const std::vector<Entrant>& entrants) {
    OpRegistry registry = OpRegistry::standard();
    auto& variants = detail::RegistryDetails::op_to_change(registry, "mul_mat").variants;
    variants.clear();
    for (const Entrant& entrant : entrants) {
        const auto repeat = [=](const Call& call, std::vector<Launch>& launches) {
            const std::vector<Launch> once = launches;
            for (int i = 1; i < (call.inputs[0].shape[0].max() == 1 ? entrant.one_row : entrant.many_rows); ++i)
                launches.insert(launches.end(), once.begin(), once.end());
        };
        Variant& variant = variants.emplace_back(altered("mul_mat", "generic/matvec", entrant.name, repeat));
        if (!entrant.wants_tiles) variant.traits.to_change().layout = {};
        variant.declines = [=](const Call& call) {
            return call.inputs[1].layout->is_tiled() == entrant.wants_tiles ? "" : "needs its own layout";
        };
    }
    return registry;
}

/// Long enough for any race, however busy the machine.
constexpr double plenty_of_seconds = 600;

/// The variant of each range, once the plan has given right results.
std::string variants_chosen(const std::vector<Entrant>& entrants, const Device& on, double seconds = plenty_of_seconds,
                            std::int64_t most_tokens = 1, const Capabilities& gpu = unmeasured_gpu()) {
    Graph g(registry_of(entrants));
    const Value x = g.input("x", f32, {g.symbol("tokens", {1, most_tokens}), 1024});
    const Value y = mul_mat(x, g.weight(Weight("w", f16, {1024, 1024}, std::vector<float>(1 << 20, 0.5F))));
    Plan plan = compile_as(gpu, g, {y}, on, {.race_seconds = seconds});
    if (result_for(plan, x, std::vector<float>(1024, 1), y) != std::vector<float>(1024, 512)) return "a wrong result";

    std::vector<std::string> names;
    std::istringstream lines(plan.explain());
    for (std::string line; std::getline(lines, line);)
        for (const Entrant& entrant : entrants)
            if (line.find("generic/" + entrant.name + "  mul_mat") != std::string::npos &&
                (names.empty() || names.back() != entrant.name))
                names.push_back(entrant.name);
    return fmt::format("{}", fmt::join(names, " "));
}

const std::vector<Entrant> first_is_slow{{"first", 20, 20}, {"second"}}, second_is_slow{{"first"}, {"second", 20, 20}};

TEST_CASE("a race picks the quicker variant, once and for good", "[races]") {
    const ScratchFolder cache, other_cache;
    const Device gpu = reopened(cache.path());
    CHECK(variants_chosen(first_is_slow, gpu) == "second");
    CHECK(variants_chosen(second_is_slow, gpu) == "second");
    CHECK(variants_chosen(first_is_slow, gpu, 0) == "first");

    // A shipped verdict holds, whatever the user's cache says.
    CHECK(variants_chosen(second_is_slow, reopened(other_cache.path())) == "first");
    CHECK(variants_chosen(second_is_slow, reopened(other_cache.path(), cache.path())) == "second");
}

TEST_CASE("where there is no time or no cache, the usual variant stands, in later runs too", "[races]") {
    const ScratchFolder cache;
    const Device gpu = reopened(cache.path());
    CHECK(variants_chosen(first_is_slow, gpu, 1e-9) == "first");
    CHECK(variants_chosen(first_is_slow, gpu) == "first");

    // Not even root can write below a file.
    cache.write("file", "");
    CHECK(variants_chosen(first_is_slow, reopened(cache / "file" / "cache")) == "first");
    CHECK(variants_chosen(first_is_slow, device()) == "first");
}

TEST_CASE("a slow compiler leaves time for the first rivals of two contests", "[races]") {
    detail::RaceBudget budget(CompileOptions().race_seconds);
    const auto build = [&](bool is_free) { budget.spend(0.8), budget.note_build(0.8, is_free); };
    build(true);
    CHECK_FALSE(budget.admits(3, true));
    CHECK(budget.admits(2, true));
    CHECK_FALSE(budget.admits(1, false));
    build(false);
    CHECK(budget.admits(1, true));
    build(false);
    CHECK_FALSE(budget.admits(0, true));
}

TEST_CASE("a race builds the usual programs only while it has time, unless they are free", "[races]") {
    const ScratchFolder cache;
    const Device gpu = reopened(cache.path());
    Graph g(registry_of(second_is_slow));
    const Value y =
        mul_mat(g.input("x", f32, {1, 1024}), g.weight(Weight("w", f16, {1024, 1024}, std::vector<float>(1 << 20))));
    const detail::Blueprint blueprint = detail::Planner({unmeasured_gpu()}).plan(g, {y});
    const detail::StepList& list = blueprint.lists.at(0);
    const detail::Lessons lessons;

    const auto [seconds, is_free, builds] =
        GENERATE(table<double, bool, bool>({{0, false, false}, {0, true, true}, {plenty_of_seconds, false, true}}));
    detail::RaceBudget budget(seconds);
    const detail::Track track{blueprint, lessons, gpu, budget};
    const detail::Heat heat(list.tasks.at(0), list, is_free, track);
    REQUIRE_FALSE(heat.unbuilt_programs({}).empty());
    CHECK(heat.build_usual() == builds);
    CHECK(heat.unbuilt_programs({}).empty() == builds);
}

TEST_CASE("nothing races on Hopper", "[races]") {
    Capabilities measured = unmeasured_gpu();
    measured.compute_capability = 90;
    const ScratchFolder cache;
    CHECK(variants_chosen(first_is_slow, reopened(cache.path()), plenty_of_seconds, 1, measured) == "first");
}

TEST_CASE("two that race at once with opposite results take the same variant", "[races]") {
    const ScratchFolder cache;
    const Device one = reopened(cache.path()), other = reopened(cache.path());
    auto first = std::async(std::launch::async, [&] { return variants_chosen(first_is_slow, one); });
    const std::string second = variants_chosen(second_is_slow, other);
    CHECK(first.get() == second);
    CHECK(variants_chosen(first_is_slow, one) == second);
}

TEST_CASE("a weight takes a rival's layout only if that serves one row and many", "[races]") {
    const ScratchFolder cache, other_cache;
    CHECK(variants_chosen({{"tiled", 20, 20}, {"plain", 1, 1, false}}, reopened(cache.path()), plenty_of_seconds, 8) ==
          "plain");
    CHECK(variants_chosen({{"tiled", 20, 1}, {"plain", 1, 20, false}}, reopened(other_cache.path()), plenty_of_seconds,
                          8) == "tiled");
}

TEST_CASE("a winner must still prove itself", "[races]") {
    const ScratchFolder cache;
    OpRegistry registry = registry_of({{"slow", 20}});
    detail::RegistryDetails::op_to_change(registry, "mul_mat")
        .variants.push_back(altered("mul_mat", "generic/matvec", "lazy",
                                    [](const Call&, std::vector<Launch>& launches) { launches.back().groups = 1; }));
    Graph g(registry);
    const Value y =
        mul_mat(g.input("x", f32, {1, 1024}), g.weight(Weight("w", f16, {1024, 1024}, std::vector<float>(1 << 20))));
    const Warnings warnings;
    CHECK_THAT(
        compile_as(unmeasured_gpu(), g, {y}, reopened(cache.path()), {.race_seconds = plenty_of_seconds}).explain(),
        ContainsSubstring("generic/slow  mul_mat"));
    CHECK_THAT(warnings.text(), ContainsSubstring("generic/lazy differs from the reference"));
    CHECK_THROWS_AS(compile(g, {y}, device(), {.race_seconds = -1}), ArgumentError);
}

}  // namespace
}  // namespace quern::test
