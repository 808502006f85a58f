// Reductions, row ops, sorts and copies on random shapes, on huge ones, and cut up as for a small GPU.
#include "runtime/src/device/quirks.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// A symbol that takes ten values up to `most`, small ones as often as large ones.
Size random_size(Case& c, const std::string& name, std::mt19937& random, std::int64_t most) {
    std::vector<std::int64_t> values(10);
    for (std::int64_t& value : values)
        value = 1 + static_cast<std::int64_t>(random() % std::max<std::int64_t>(most >> random() % 5, 1));
    return c.symbol(name, values);
}

TEST_CASE("the driver runs plans that are shaped for a GPU", "[shapes]") {
    if (detail::has_quirk(device().capabilities(), detail::Quirk::miscompiles_barriers))
        SKIP("this PoCL miscompiles their barriers, so all tests leave out such plans, which no CPU gets");
    Case c;
    c.check({cumsum(c.input(f32, {3, 175}))}, {.own = false, .small_gpu = true});
}

TEST_CASE("ops along an axis take seeded random shapes", "[shapes][.][slow]") {
    const unsigned seed = GENERATE(1, 2, 3);
    CAPTURE(seed);
    std::mt19937 random(seed);
    Case c(seed);
    const int axis = static_cast<int>(seed % 3);
    Shape shape;
    for (int i = 0; i < 3; ++i)
        shape.push_back(random_size(c, "axis" + std::to_string(i), random, i == axis ? 2500 : 7));
    if (seed > 1) shape.back() = 4 * shape.back();
    const Value x = c.input(seed == 2 ? f16 : f32, shape, uniform(-1, 3)), rows = transpose(x, axis, -1);
    c.check({mean(x, {.axis = axis}), argmax(x, {.axis = axis}), cumsum(x, {.axis = axis}), layer_norm(rows),
             softmax(rows), top_k(rows, min(shape[axis], 5)).indices, roll(x, {shape[0], 3}, {1, 2})},
            {.gpu = seed == 3, .small_gpu = seed != 3});
}

TEST_CASE("positions past 2^31 are right in maps, copies and reductions", "[shapes][.][slow]") {
    constexpr std::int64_t rows = 32800, columns = 65536;
    if (device().capabilities().max_allocation_bytes < rows * columns) SKIP("the device allows no buffer over 2 GiB");
    Graph g;
    const Value marks = g.input("marks", i8, {rows, 1}), zeros = full(g, i8, {columns}, 0);
    const Value sums = sum(roll(marks + zeros, {1}, {0}));
    Plan plan = compile(g, {sums}, device());
    std::vector<std::int8_t> values(rows);
    std::vector<std::int64_t> expected(rows);
    for (std::int64_t row = 0; row < rows; ++row) {
        values[row] = static_cast<std::int8_t>(row % 127);
        expected[(row + 1) % rows] = row % 127 * columns;
    }
    CHECK((result_for<std::int64_t>(plan, marks, values, sums) == expected));
}

TEST_CASE("lines that span groups, and groups that span lines, are free of races", "[shapes][oclgrind][.]") {
    Case c;
    const Value row = c.input(f32, {4099}, uniform(0, 2)), columns = c.input(f32, {141, 33}, uniform(0, 2));
    c.check({argmax(row), cumsum(row), sum(columns, {.axis = 0}), cumsum(columns, {.axis = 0}), cumsum(columns),
             layer_norm(row), softmax(row), cross_entropy(row, row), top_k(slice(row, 0, 0, 1030), 3).values,
             transpose(columns), add_slice(columns, {1, 1}, c.input(f16, {70, 5}))},
            {.own = false, .small_gpu = true, .exact = false});

    Case short_rows;
    short_rows.check({layer_norm(short_rows.input(f32, {259, 9}))}, {.own = false, .gpu = true, .exact = false});
}

}  // namespace
}  // namespace quern::test
