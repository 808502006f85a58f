#include "models/decoding/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/support/catch.hpp"

namespace quern::llm {
namespace {

std::vector<int> draw(const SamplerOptions& options, const std::vector<float>& logits, int count) {
    Sampler sampler(options);
    std::vector<int> tokens(count);
    for (int& token : tokens) token = sampler.sample(logits);
    return tokens;
}

TEST_CASE("at and near temperature 0 the likeliest token is taken", "[sampler]") {
    CHECK(draw({.temperature = 0}, {1, 7, 7, -1e30}, 3) == std::vector{1, 1, 1});
    CHECK(draw({.temperature = 1e-300}, {1, 7, 8, 2}, 3) == std::vector{2, 2, 2});
    for (int best = 0; best < 37; ++best) {
        std::vector<float> logits(37, -2);
        logits[best] = -1;
        CHECK(draw({.temperature = 0}, logits, 1).front() == best);
    }
}

TEST_CASE("tokens are drawn in proportion to softmax(logits / temperature)", "[sampler]") {
    constexpr int count = 20000;
    const auto tokens = draw({.temperature = 2}, {-1e30, 1000, 1000 + 2 * std::log(3.0F), -1e30}, count);
    CHECK(std::ranges::count(tokens, 1) + std::ranges::count(tokens, 2) == count);
    // A quarter, to within four standard deviations.
    CHECK(std::abs(std::ranges::count(tokens, 1) - count / 4) < 245);
}

TEST_CASE("top-k, top-p and min-p keep the likeliest tokens", "[sampler]") {
    const auto kept = [](const SamplerOptions& options) {
        std::vector<float> logits{0.1F, 0.4F, 0.05F, 0.25F, 0.2F};
        for (float& logit : logits) logit = std::log(logit);
        const std::vector<int> tokens = draw(options, logits, 500);
        return std::set(tokens.begin(), tokens.end());
    };
    CHECK(kept({.top_k = 9}) == std::set{0, 1, 2, 3, 4});
    CHECK(kept({.top_k = 2}) == std::set{1, 3});
    CHECK(kept({.top_p = 0.7}) == std::set{1, 3, 4});
    CHECK(kept({.top_p = 0}) == std::set{1});
    CHECK(kept({.min_p = 0.2}) == std::set{0, 1, 3, 4});
    CHECK(kept({.min_p = 1}) == std::set{1});
    // Top-p weighs what top-k leaves, and what min-p has yet to drop.
    CHECK(kept({.top_k = 3, .top_p = 0.7}) == std::set{1, 3});
    CHECK(kept({.top_p = 0.7, .min_p = 0.3}) == std::set{1, 3, 4});
    CHECK(kept({.top_p = 0.9, .min_p = 0.6}) == std::set{1, 3});
    CHECK(kept({.temperature = 0.5, .min_p = 0.2}) == std::set{1, 3, 4});
}

TEST_CASE("recent tokens are penalized once", "[sampler]") {
    const auto choose = [](const std::vector<float>& logits, const std::vector<int>& sequence) {
        return Sampler({.repeat_penalty = 2, .repeat_window = 2, .temperature = 0}).sample(logits, sequence);
    };
    CHECK(choose({4, 3, 0}, {0}) == 1);
    CHECK(choose({-2, -3, -9}, {0}) == 1);
    CHECK(choose({4, 1.5, 0}, {0, 0}) == 0);
    CHECK(choose({4, 3, 0}, {0, 2, 99}) == 0);
}

TEST_CASE("the seed decides the draws", "[sampler]") {
    const std::vector<float> flat(100, 0);
    CHECK(draw({.seed = 7}, flat, 20) == draw({.seed = 7}, flat, 20));
    CHECK(draw({.seed = 7}, flat, 20) != draw({.seed = 8}, flat, 20));
}

TEST_CASE("logits that give no distribution are an error", "[sampler]") {
    for (const std::vector<float>& logits : {std::vector<float>{1, NAN}, {1, INFINITY}, {1, -INFINITY}}) {
        CHECK_THROWS_WITH(draw({.temperature = 0}, logits, 1), ContainsSubstring("not finite: that of token 1"));
    }
    CHECK_THROWS_WITH(draw({}, {}, 1), ContainsSubstring("no logits"));
}

}  // namespace
}  // namespace quern::llm
