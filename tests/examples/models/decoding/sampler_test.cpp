#include "models/decoding/sampler.hpp"

#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::llm {
namespace {

/// A token for each choice, all from the same logits.
std::vector<Token> tokens_for(const SamplerOptions& options, const std::vector<float>& row,
                              const std::vector<Choice>& choices) {
    Graph g;
    const Value logits = g.input("logits", f32, {std::ssize(choices), std::ssize(row)});
    const Sampler sampler(g, logits, options, 48);
    Plan plan = test::compile_with(g, {sampler.tokens()}, test::host_only(g, true));
    std::vector<float> rows;
    while (rows.size() < choices.size() * row.size()) rows.insert(rows.end(), row.begin(), row.end());
    plan.set(logits, rows);
    sampler.prepare(plan, choices);
    plan.run();
    return plan.read<Token>(sampler.tokens());
}

TEST_CASE("recent tokens are penalized once", "[sampler]") {
    const auto choose = [](const std::vector<float>& logits, const std::vector<Token>& sequence) {
        return tokens_for({.repeat_penalty = 2, .repeat_window = 2, .temperature = 0}, logits, {{0, sequence}}).front();
    };
    CHECK(choose({4, 3, 0}, {0}) == 1);
    CHECK(choose({-2, -3, -9}, {0}) == 1);
    CHECK(choose({4, 1.5, 0}, {0, 0}) == 0);
    CHECK(choose({4, 3, 0}, {0, 2, 2}) == 0);
    CHECK(choose({3, 4, 2.5}, {1}) == 0);
}

TEST_CASE("barred tokens and padding are never chosen, and hide no NaN", "[sampler]") {
    const SamplerOptions options{.barred = {0, 99}, .barred_first = {1}, .vocabulary = 4, .temperature = 0};
    const std::vector<Choice> choices{{.begins_answer = true}, {}};
    CHECK(tokens_for(options, {9, 8, 1, 7, 20}, choices) == std::vector{3, 1});
    CHECK(tokens_for(options, {NAN, 8, 1, 7, 20}, choices) == std::vector{-1, -1});
}

TEST_CASE("each row has its own draw, and the seed decides the draws", "[sampler]") {
    CHECK(tokens_for({}, {0, 0, 0, 0}, {{0.3F}, {0.9F}, {0}}) == std::vector{1, 3, 0});
    CHECK(Draws(7).next() == Draws(7).next());
    CHECK(Draws(7).next() != Draws(8).next());
    Draws draws(1);
    double sum = 0;
    for (int i = 0; i < 10000; ++i) sum += draws.next();
    CHECK(std::abs(sum - 5000) < 120);
}

}  // namespace
}  // namespace quern::llm
