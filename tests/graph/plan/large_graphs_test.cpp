// Deep and wide graphs. `quern-bench planning` times them.
#include <algorithm>
#include <random>
#include <set>

#include "graph/src/distributed/cut.hpp"
#include "graph/src/plan/occupancy.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

TEST_CASE("pieces of memory that are in use together never overlap, and little is wasted", "[planner][arenas]") {
    struct Taken {
        detail::Lifetime lifetime;
        std::int64_t bytes;
        detail::ArenaPlace place{};
    };
    // With long lifetimes, there are more gaps than it looks at.
    const int tasks = 3001, longest = GENERATE(5, 3000);
    const std::int64_t limit = GENERATE(0, 20000, 1 << 30);
    std::mt19937 random(1);
    std::vector<Taken> all;
    std::vector<std::int64_t> in_use(tasks);
    for (int first = 0; first < tasks; ++first) {
        const int last = std::min(first + static_cast<int>(random() % longest), tasks - 1);
        all.push_back({{first, last}, 256 * static_cast<std::int64_t>(1 + random() % 20)});
        for (int task = first; task <= last; ++task) in_use[task] += all.back().bytes;
    }
    std::ranges::stable_sort(all, std::greater{}, &Taken::bytes);
    detail::Occupancy occupancy(tasks, limit);
    std::int64_t end = 0, overlaps = 0;
    for (Taken& one : all) {
        one.place = occupancy.take(one.lifetime, one.bytes);
        end = std::max(end, one.place.offset + one.bytes);
    }
    std::ranges::sort(all, {}, &Taken::place);
    for (auto one = all.begin(); one != all.end(); ++one)
        for (auto other = one + 1; other != all.end() && other->place < one->place + one->bytes; ++other)
            overlaps +=
                one->lifetime.first <= other->lifetime.last && other->lifetime.first <= one->lifetime.last ? 1 : 0;
    CHECK(overlaps == 0);
    CHECK(end <= std::max<std::int64_t>(limit, 20 * std::int64_t{256}));
    CHECK(end <= std::ranges::max(in_use) * 13 / 10);
}

TEST_CASE("the gradient of a long recurrence keeps one value for each step", "[planner][arenas]") {
    constexpr std::int64_t steps = 10'000, width = 64;
    Graph g;
    const Value w = g.input("w", f32, {width}), x = g.input("x", f32, {width});
    Value h = x;
    for (std::int64_t step = 0; step < steps; ++step) h = tanh(h * w + x);
    CHECK(estimate_memory(g, gradients(sum(h), {w}), hopper()).activations < bytes_of(f32, (steps + 20) * width));
}

/// The texts of the persistent kernels for so many turns of a recurrence.
std::set<std::string> chain_programs(const Capabilities& gpu, int turns, const auto& turn) {
    Case c;
    const Value x = c.input(f32, {1, 64}), w = c.weight(f16, {64, 64});
    Value h = x;
    for (int i = 0; i < turns; ++i) h = turn(h, x, w);
    const detail::Blueprint blueprint =
        detail::Planner({gpu}).plan(c.graph, gradients(sum(h, {.axis = all_axes}), {x}));
    std::set<std::string> programs;
    for (const detail::Chain& chain : blueprint.lists.at(0).chains) programs.insert(detail::chain_text(chain.shape));
    return programs;
}

TEST_CASE("elementwise ops alone make no persistent kernel", "[planner][chain]") {
    const auto turn = [](const Value& h, const Value& x, const Value&) { return tanh(h * x + x); };
    CHECK(chain_programs(hopper(), 100, turn).empty());
}

TEST_CASE("a longer recurrence has no more persistent kernels to compile", "[planner][chain]") {
    // Its 48 KiB of local memory hold some hundreds of links.
    Capabilities ampere = hopper();
    ampere.compute_capability = 86;
    const auto turn = [](const Value& h, const Value& x, const Value& w) {
        return tanh(mul_mat(mul_mat(h, w), w) * h + x);
    };
    const std::size_t programs = chain_programs(ampere, 600, turn).size();
    CHECK(programs > 0);
    CHECK(chain_programs(ampere, 2400, turn).size() <= programs + 1);
}

TEST_CASE("many readers, weights and outputs give the reference's results", "[planner]") {
    Case c;
    const Value x = rms_norm(c.input(f32, {2, 32}));
    std::vector<Value> products;
    for (int i = 0; i < 100; ++i) {
        const Value product = mul_mat(x, c.weight(i % 3 == 0 ? f16 : f32, {4, 32}));
        products.push_back(i % 2 == 0 ? product : product + c.weight(f32, {4}));
    }
    products.push_back(concat(products, 0));
    CHECK(c.check_on_host(products).labels.contains("rms_norm+mul_mat+mul_mat+mul_mat"));
}

TEST_CASE("a stage reaches a state through any number of views and versions", "[stages]") {
    constexpr int depth = 50'000;
    Graph g;
    const Value x = g.input("x", f32, {1});
    Value state = g.state(Tensor(device(), f32, {1}));
    for (int i = 0; i < depth; ++i) state = i % 100 == 0 ? add_slice(state, 0, 0, x) : stop_gradient(state);
    const Value y = state + x;
    const detail::Flow flow(detail::data_of(g), {y.index()}, 1 << 20);
    detail::Assignment sites = detail::cut_by_memory(flow, {{0, 1, 100}, {1, 1, 100}});
    std::ranges::fill(sites, 0);
    sites.back() = 1;
    const std::vector<detail::Piece> pieces = flow.pieces(sites);
    REQUIRE(pieces.size() == 2);
    CHECK(pieces[1].residents.size() == 1);
    CHECK(pieces[1].graph.nodes.back().outputs == std::vector{y.index()});
}

}  // namespace
}  // namespace quern::test
