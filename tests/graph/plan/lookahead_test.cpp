// Which links of Hopper's persistent kernels watch for their inputs, and what they prefetch.
#include <algorithm>

#include "graph/src/plan/chains/footprint.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/llama_layers.hpp"

namespace quern::test {
namespace {

/// The chain of a plan's first list.
struct FirstChain {
    FirstChain(const Graph& graph, const Value& y, const Capabilities& gpu = hopper())
        : list(detail::Planner({gpu}).plan(graph, {y}).lists.at(0)), chain(list.chains.at(0)) {}

    const detail::Step& step(std::size_t link) const { return list.steps[chain.first_step + link]; }
    std::int64_t round(std::size_t link) const { return chain.places[link].round; }
    /// A letter for each link.
    std::string watchers() const {
        std::string letters;
        for (const detail::Lookahead& ahead : chain.lookaheads) letters += ahead.watches ? 'w' : '-';
        return letters;
    }

    detail::StepList list;
    detail::Chain chain;
};

TEST_CASE("from the fourth round on, each link of a decoded Llama watches for its inputs", "[lookahead]") {
    const Llama llama(3);
    CHECK(FirstChain(llama.graph, llama.x).watchers() == "---wwwwwwwwwwww");

    Capabilities ampere = hopper();
    ampere.compute_capability = 86;
    CHECK(FirstChain(llama.graph, llama.x, ampere).watchers().empty());
}

TEST_CASE("blanked memory is next used two rounds later, by the link that writes it", "[lookahead]") {
    const Llama llama(3);
    const FirstChain planned(llama.graph, llama.x);
    int blanks = 0;
    for (std::size_t link = 0; link < planned.chain.places.size(); ++link)
        for (const auto& blank : planned.chain.lookaheads[link].blanks) {
            const detail::Storage& storage = planned.list.storages[blank.storage];
            std::size_t user = link;
            while (!detail::Footprint(planned.list, planned.step(user)).touches(storage)) ++user;
            CHECK(planned.round(user) == planned.round(link) + 2);
            const auto& outputs = planned.list.tasks[planned.step(user).task].outputs;
            CHECK(std::ranges::any_of(outputs, [&](const Operand& y) { return y.address.storage == blank.storage; }));
            CHECK(blank.bytes == storage.bytes);
            ++blanks;
        }
    // Twelve watchers, of which two attend and so have three inputs.
    CHECK(blanks == 16);
}

TEST_CASE("a link waits as usual if it needs more of the round before than it can watch", "[lookahead]") {
    Llama parts(0);
    const Value first = parts.graph.input("first", f32, {1, 256});
    const auto watchers_with = [&](const auto& last) {
        Value x = first;
        for (int layer = 0; layer < 4; ++layer) x = parts.project(x, 256);
        return FirstChain(parts.graph, last(x)).watchers();
    };
    CHECK(watchers_with([&](const Value& x) { return parts.project(x, 256); }) == "---ww");
    CHECK(watchers_with([&](const Value& x) { return parts.project(x, 256) + x; }) == "---w-");
    // A blank could be two values of 16 bits, of which only one has been stored.
    CHECK(watchers_with([&](const Value& x) { return parts.project(cast(x, f16), 256); }) == "---w-");
}

TEST_CASE("a link that writes to state waits for one that may meet a bad index", "[lookahead]") {
    Llama parts(0);
    Value x = parts.x;
    for (int layer = 0; layer < 3; ++layer) x = parts.project(x, 4096);
    const auto heads = [&] { return reshape(parts.project(x, 1024), {parts.tokens, 8, 128}); };
    const Value q = heads(), k = heads(), v = heads();
    const auto attend = [&](const Value& query) {
        const Value keys = parts.cached(k), values = parts.cached(v);
        return attention(query, keys, values, {.causal = true});
    };
    CHECK(FirstChain(parts.graph, attend(attend(q))).watchers() == "---ww-");
}

TEST_CASE("links prefetch no byte twice, and only of weights that are soon read", "[lookahead]") {
    const Llama llama(3);
    const FirstChain planned(llama.graph, llama.x);
    std::map<int, std::int64_t> ends;
    for (std::size_t link = 0; link < planned.chain.places.size(); ++link) {
        CHECK_FALSE(planned.chain.lookaheads[link].prefetches.empty());
        for (const auto& stretch : planned.chain.lookaheads[link].prefetches) {
            CHECK(stretch.offset == ends[stretch.storage]);
            ends[stretch.storage] += stretch.bytes;
            const auto is_its_weight = [&](const Operand& w) {
                return w.address.storage == stretch.storage &&
                       ends[stretch.storage] <= bytes_of(w.type, w.count().value());
            };
            const auto reads = [&](const detail::Step& step) {
                return std::ranges::any_of(planned.list.tasks[step.task].inputs, is_its_weight);
            };
            const std::span later = std::span(planned.list.steps).subspan(planned.chain.first_step + link);
            CHECK(std::ranges::find_if(later, reads) - later.begin() < std::min<std::ptrdiff_t>(3, std::ssize(later)));
        }
    }
}

}  // namespace
}  // namespace quern::test
