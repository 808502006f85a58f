#include <array>
#include <cmath>

#include "graph/src/training/line_search.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

/// (a - x)² + 100 (y - x²)² + bump(x), from (-1.2, 1), with an `a` of 1.
struct Rosenbrock {
    explicit Rosenbrock(const std::function<Value(const Value&)>& bump = {})
        : lbfgs(g, make_loss(bump), {{"x", x}, {"y", y}}) {
        x.write(std::array{-1.2F}), y.write(std::array{1.0F});
        lbfgs.plan().set(a, std::array{1.0F});
    }

    Value make_loss(const std::function<Value(const Value&)>& bump) {
        const Value valley = square(a - g.state(x)) + 100 * square(g.state(y) - square(g.state(x)));
        return bump ? valley + bump(g.state(x)) : valley;
    }
    std::array<float, 2> point() const { return {x.read<float>()[0], y.read<float>()[0]}; }

    Tensor x{device(), f32, {}}, y{device(), f32, {}};
    Graph g;
    Value a = g.input("a", f32, {});
    Lbfgs lbfgs;
};

TEST_CASE("L-BFGS finds the floor of Rosenbrock's valley, and says why it stops", "[training][lbfgs]") {
    Rosenbrock valley;
    LbfgsResult result = valley.lbfgs.minimize({.gradient_tolerance = 1e-4});
    CHECK(name_of(result.stop) == "converged");
    CHECK(result.largest_gradient <= 1e-4);
    CHECK(result.iterations < 50);
    CHECK(result.evaluations < 70);
    for (const float coordinate : valley.point()) CHECK(coordinate == Approx(1).margin(1e-3));

    valley.lbfgs.plan().set(valley.a, std::array{1.7F});
    result = valley.lbfgs.minimize({.iterations = 3});
    CHECK(name_of(result.stop) == "out of iterations");
    CHECK(result.iterations == 3);
    const auto before = valley.point();

    valley.lbfgs.plan().set(valley.a, std::array{NAN});
    CHECK_ERROR(NumericError, "the loss is not finite at the start", valley.lbfgs.minimize());
    CHECK(valley.point() == before);
}

TEST_CASE("L-BFGS resumes from a checkpoint with the same bits", "[training][lbfgs]") {
    const ScratchFolder folder;
    Rosenbrock unbroken, broken, resumed;
    unbroken.lbfgs.minimize({.iterations = 25});
    broken.lbfgs.minimize({.iterations = 12});
    save_checkpoint(folder / "saved", broken.lbfgs.state());
    load_checkpoint(folder / "saved", resumed.lbfgs.state());
    resumed.lbfgs.minimize({.iterations = 13});
    CHECK(resumed.point() == unbroken.point());
    CHECK(resumed.point() != broken.point());
}

// The file must never be made again. It was saved after twelve iterations.
TEST_CASE("L-BFGS still resumes from a checkpoint of version 1", "[training][lbfgs][checkpoint]") {
    Rosenbrock valley;
    load_checkpoint(QUERN_FIXTURES "/checkpoint-1/lbfgs.safetensors", valley.lbfgs.state());
    valley.lbfgs.minimize({.iterations = 1});
    CHECK(valley.point()[0] == Approx(-0.25086).margin(1e-4));
    CHECK(valley.point()[1] == Approx(0.02591).margin(1e-4));
}

TEST_CASE("L-BFGS stalls before a wall of NaNs, and never ends inside it", "[training][lbfgs]") {
    Rosenbrock valley([](const Value& x) { return where(less(x, 0.5), 0, NAN); });
    const LbfgsResult result = valley.lbfgs.minimize();
    CHECK(name_of(result.stop) == "stalled");
    CHECK(result.loss == Approx(0.25).margin(0.1));
    CHECK(valley.point()[0] < 0.5);
}

TEST_CASE("the line search meets the strong Wolfe conditions from any first distance", "[training][lbfgs]") {
    using detail::LinePoint;
    using Line = LinePoint (*)(double);
    const Line line = GENERATE(
        as<Line>(), [](double t) { return LinePoint{t, (t - 3) * (t - 3), 2 * (t - 3)}; },
        [](double t) { return LinePoint{t, std::exp(t) - 5 * t, std::exp(t) - 5}; },
        [](double t) { return LinePoint{t, -9 * t - std::log(1 - t), 1 / (1 - t) - 9}; });
    const double first = GENERATE(1e-6, 0.3, 1.0, 5.9, 1e5);
    const LinePoint start = line(0), found = detail::search_line(line, start, first);
    CAPTURE(start.slope, first, found.distance);
    CHECK(found.loss <= start.loss + 1e-4 * found.distance * start.slope);
    CHECK(std::abs(found.slope) <= 0.9 * std::abs(start.slope));
}

}  // namespace
}  // namespace quern::test
