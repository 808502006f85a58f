// Pools, im2col and upscale.
#include <cmath>
#include <limits>

#include "tests/ops/defs/signal_cases.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

std::vector<Value> random_windows(Case& c, unsigned seed, Type type) {
    std::mt19937 random(seed);
    const auto from = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
    const HeightWidth window{from(1, 4), from(1, 4)}, stride{from(1, 3), from(1, 3)};
    const HeightWidth padding{from(0, window.height / 2), from(0, window.width / 2)};
    const Size batch = c.symbol("batch", {2, 0, 1}), width = c.symbol("width", {from(7, 40), 7, 16});
    const Value x = from(0, 1) == 0 ? slice(c.input(type, {batch, 5, from(7, 12), width + 1}), 3, 1, width + 1)
                                    : transpose(c.input(type, {batch, 5, width, from(7, 12)}));
    return {pool_2d(x, Pooling::max, window, {stride, padding}),
            pool_2d(x, Pooling::average, window, {stride, padding}),
            pool_2d(x, Pooling::average_inside, window, {stride, padding}),
            pool_1d(c.input(type, {batch, 3, width}), Pooling::max, window.width, {stride.width, padding.width}),
            im2col(x, window, {stride, padding, {from(1, 2), from(1, 2)}}),
            upscale(x, from(1, 30), 2 * width),
            upscale(x, from(1, 30), from(1, 30), {Interpolation::bilinear, from(0, 1) == 1})};
}

TEST_CASE("pools, im2col and upscale agree with PyTorch", "[images]") {
    Fixture f("images");
    const Value x = f["x"], two = slice(x, 1, 0, 2), small = slice(two, 0, 0, 1);
    f.check("im2col", im2col(two, {3, 2}, {.stride = {2, 3}, .padding = {1, 0}, .dilation = {1, 2}}));
    f.check("max pool", pool_2d(x, Pooling::max, 2));
    f.check("max pool with padding", pool_2d(x, Pooling::max, {3, 2}, {.stride = {{2, 3}}, .padding = 1}));
    f.check("average pool", pool_2d(x, Pooling::average, 3, {.stride = 2, .padding = 1}));
    f.check("average pool inside", pool_2d(x, Pooling::average_inside, 3, {.stride = 2, .padding = 1}));
    f.check("max pool_1d", pool_1d(f["signal"], Pooling::max, 3));
    f.check("average pool_1d", pool_1d(f["signal"], Pooling::average, 4, {.stride = 3, .padding = 2}));
    f.check("nearest", upscale(small, 13, 5));
    f.check("nearest at a tie", upscale(f["row"], 1, 22));
    f.check("bilinear", upscale(small, 13, 5, {Interpolation::bilinear}));
    f.check("bilinear with corners", upscale(small, 4, 12, {.mode = Interpolation::bilinear, .align_corners = true}));
}

TEST_CASE("pools, im2col and upscale of random shapes", "[images]") {
    for (unsigned seed = 1; seed <= 8; ++seed) {
        CAPTURE(seed);
        Case c(seed);
        c.check(random_windows(c, seed, f32));
    }
}

TEST_CASE("pools, im2col and upscale in 16 bits, and as GPUs run them", "[.][slow][images]") {
    const Type type = GENERATE(f16, bf16);
    for (unsigned seed = 1; seed <= 4; ++seed) {
        CAPTURE(seed);
        Case c(seed);
        c.check(random_windows(c, seed, type), {.own = type == bf16, .small_gpu = type == f16});
    }
}

TEST_CASE("a max pool keeps NaN, and never takes its padding", "[images]") {
    constexpr double lowest = -std::numeric_limits<double>::infinity();
    Case c;
    const Value x = c.input(f32, {1, 1, 6}, repeating({-3, std::nan(""), 1, lowest, lowest, -2}));
    const Value y = pool_1d(x, Pooling::max, 2, {.padding = 1});
    const std::vector<double> peaks = c.reference(y);
    CHECK((peaks.size() == 4 && peaks[0] == -3 && std::isnan(peaks[1]) && peaks[2] == lowest && peaks[3] == -2));
    c.check({y});
}

TEST_CASE("upscale breaks ties as its reference does", "[images]") {
    Case c;
    const Size width = c.symbol("width", {26, 14, 2, 62}), wanted = c.symbol("wanted", {22, 46, 82, 14});
    c.check({upscale(c.input(f32, {2, 5, 2, width}), 3, wanted)});
}

TEST_CASE("pools and upscale name what does not suit them", "[images]") {
    Graph g;
    const Value x = g.input("x", f32, {1, 2, 5, 5});
    CHECK_ERROR(GraphError, "more than half of the window", pool_2d(x, Pooling::max, 3, {.padding = 2}));
    CHECK_ERROR(GraphError, "the window must be from 1", pool_2d(x, Pooling::max, 0));
    CHECK_ERROR(GraphError, "spans 6 does not fit axis 3", im2col(x, {2, 6}));
    CHECK_ERROR(GraphError, "only bilinear", upscale(x, 9, 9, {.align_corners = true}));
    CHECK_ERROR(GraphError, "the size -1 is negative", upscale(x, -1, 9));
    CHECK_ERROR(GraphError, "are empty", upscale(slice(x, 2, 0, 0), 9, 9));
}

}  // namespace

std::vector<Value> every_window(Case& c) { return random_windows(c, 1, f32); }

}  // namespace quern::test
