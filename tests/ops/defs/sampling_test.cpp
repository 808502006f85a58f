#include <cmath>

#include "tests/support/errors.hpp"
#include "tests/support/stated.hpp"

namespace quern::test::sampling {
namespace {

/// How often each index is chosen by 100 draws that are spread evenly.
std::vector<double> percentages(const std::vector<double>& probabilities, const SampleOptions& options) {
    Case c;
    const auto logit = [&](const Spot& spot) {
        return std::log(probabilities[spot.index % std::ssize(probabilities)]);
    };
    const Value draws =
        c.input(f32, {100}, [](const Spot& spot) { return (static_cast<double>(spot.index) + 0.5) / 100; });
    const Value chosen = sample_logits(c.input(f32, {100, std::ssize(probabilities)}, logit), draws, options);
    c.check({chosen}, {.gpu = true, .exact = false});
    std::vector<double> counts(probabilities.size());
    for (const double index : c.reference(chosen)) ++counts.at(static_cast<std::size_t>(index));
    return counts;
}

TEST_CASE("sample_logits draws in proportion to what its options keep", "[sampling]") {
    const auto with = [](const SampleOptions& options) { return percentages({0.1, 0.4, 0.05, 0, 0.25, 0.2}, options); };
    using Counts = std::vector<double>;
    CHECK(with({}) == Counts{10, 40, 5, 0, 25, 20});
    CHECK(with({.temperature = 0}) == Counts{0, 100, 0, 0, 0, 0});
    CHECK(with({.temperature = 1e-38}) == Counts{0, 100, 0, 0, 0, 0});
    CHECK(with({.temperature = 1e30}) == Counts{20, 20, 20, 0, 20, 20});
    CHECK(with({.top_k = 9}) == with({}));
    CHECK(with({.top_k = 2}) == Counts{0, 62, 0, 0, 38, 0});
    CHECK(with({.top_p = 0.7}) == Counts{0, 47, 0, 0, 29, 24});
    CHECK(with({.top_p = 0}) == Counts{0, 100, 0, 0, 0, 0});
    CHECK(with({.min_p = 0.2}) == Counts{11, 42, 0, 0, 26, 21});
    CHECK(with({.min_p = 7}) == Counts{0, 100, 0, 0, 0, 0});
    // Top-p weighs what top-k leaves, and what min-p has yet to drop.
    CHECK(with({.top_k = 3, .top_p = 0.7}) == with({.top_k = 2}));
    CHECK(with({.top_p = 0.7, .min_p = 0.3}) == with({.top_k = 3}));
    CHECK(with({.top_p = 0.9, .min_p = 0.6}) == with({.top_k = 2}));
    CHECK(with({.temperature = 0.5, .min_p = 0.2}) == Counts{0, 61, 0, 0, 24, 15});

    const std::vector ties{0.3, 0.1, 0.3, 0.3, 0.0, 0.0};
    CHECK(percentages(ties, {.top_k = 1}) == Counts{33, 0, 34, 33, 0, 0});
    CHECK(percentages(ties, {.top_p = 0.4}) == Counts{33, 0, 34, 33, 0, 0});
    CHECK(percentages(ties, {.temperature = 0}) == Counts{100, 0, 0, 0, 0, 0});
}

TEST_CASE("sample_logits gives -1 for no distribution, and a possible index for any draw", "[sampling]") {
    Case c;
    const Value logits =
        c.input(f32, {7, 4}, repeating({1, nan,  2,    0, 1, inf,  2,    0, -inf, -inf, -inf,  -inf, -inf, 1,
                                        2, -inf, -inf, 1, 2, -inf, -inf, 1, 2,    -inf, -3e38, 0,    3e38, 0}));
    check_result(c, sample_logits(logits, given(c, f32, {0.5, 0.5, 0.5, -1, 1, nan, 0.5})), {-1, -1, -1, 1, 2, 1, 2},
                 and_gpu);
}

TEST_CASE("sample_logits takes long rows, views, and options for each row", "[sampling]") {
    Case c;
    const Size choices = c.symbol("choices", {151936, 1, 33, 1025});
    const Value logits = slice(c.input(f16, {2, 4, 151941}, uniform(-60, 20)), 2, 3, 3 + choices);
    const SampleOptions options{.temperature = c.input(f32, {4}, repeating({0, 0.02, 1, 0.3})),
                                .top_k = c.input(f32, {2, 1}, repeating({0, 700})),
                                .top_p = c.input(f32, {2, 4}, repeating({1, 1, 0.3})),
                                .min_p = c.input(f32, {4}, repeating({0, 0, 0.5, 0}))};
    c.check({sample_logits(logits, c.input(f32, {2, 4}, uniform(0, 1)), options)}, {.gpu = true, .exact = false});
}

TEST_CASE("sample_logits names what does not suit it", "[sampling][mistakes]") {
    Graph g;
    const Value logits = g.input("logits", f32, {2, 5}), draws = g.input("draws", f32, {2});
    CHECK_ERROR(GraphError, "draws is f32[2, 5]", sample_logits(logits, logits));
    CHECK_ERROR(GraphError, "top_k is i32[2]", sample_logits(logits, draws, {.top_k = g.input("k", i32, {2})}));
    CHECK_ERROR(GraphError, "min_p", sample_logits(logits, draws, {.min_p = g.input("p", f32, {5})}));
    CHECK_ERROR(GraphError, "a row must have from 1", sample_logits(g.input("none", f32, {2, 0}), draws));
}

}  // namespace
}  // namespace quern::test::sampling
