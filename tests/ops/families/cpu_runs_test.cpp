// The CPU's kernels for rows of any length and alignment. Other devices run the same graphs on their own.
#include <cstring>

#include "tests/support/stated.hpp"

namespace quern::test {
namespace {

void check_cpu_took(const Case& c, const std::vector<Value>& outputs, const std::string& kernel) {
    if (device().capabilities().family != Family::cpu) return;
    CHECK_THAT(explain(c.graph, outputs, device().capabilities()), ContainsSubstring("kernel " + kernel));
}

TEST_CASE("maps take rows of any length that start anywhere", "[cpu-runs]") {
    Case c;
    const Size columns = c.symbol("columns", {1, 16, 47, 9001, 0});
    const Value x = slice(c.input(f16, {3, columns + 5}), 1, 3, columns + 3);
    const std::vector outputs{x * c.input(bf16, {columns}) + c.input(f32, {3, 1})};
    c.check(outputs);
    check_cpu_took(c, outputs, "map_runs");
}

TEST_CASE("transposes cross the edges of tiles", "[cpu-runs]") {
    Case c;
    const Size rows = c.symbol("rows", {3, 261}), columns = c.symbol("columns", {263, 35});
    const std::vector outputs{transpose(c.input(f32, {columns, 2, rows}), 0, 2) - c.input(f32, {rows, 1, columns})};
    c.check(outputs);
    check_cpu_took(c, outputs, "map_runs");
}

TEST_CASE("norms and softmax take many rows of any length", "[cpu-runs]") {
    Case c;
    const Size columns = c.symbol("columns", {2, 32, 1001});
    constexpr std::int64_t rows = 9;
    // In every other row, the mean is far from zero.
    const Value x = c.input(f32, {rows, columns}, [&](const Spot& spot) {
        return uniform(-2, 2)(spot) + (spot.index / detail::evaluate(columns, spot.bindings) % 2 == 0 ? 0 : 30);
    });
    const Value mask = c.input(f16, {rows, columns}, except(except(uniform(-1, 1), 0, -inf), 1, -inf));
    const std::vector outputs{layer_norm(x) * c.input(f32, {columns}) + c.input(f32, {columns}),
                              softmax(x, {.scale = -0.5F, .mask = mask})};
    c.check(outputs);
    check_cpu_took(c, outputs, "norm_runs");
    check_cpu_took(c, outputs, "softmax_runs");
}

TEST_CASE("every kernel of runs takes every type and option", "[cpu-runs][.][slow]") {
    const Type type = GENERATE(f32, f16, bf16, i8, i16, i32, i64);
    Case c;
    const Size columns = c.symbol("columns", {16, 37, 1030});
    constexpr std::int64_t rows = 9;
    const Value x = c.input(type, {2, rows, columns}, uniform(-9, 9));
    std::vector outputs{contiguous(transpose(c.input(type, {columns, 41}, uniform(-9, 9)))),
                        pad(x, {{1, 0}, {0, 2}, {21, 40}}, {.value = 7}),
                        pad(x, {{0, 0}, {1, 1}, {9, 15}}, {.mode = PadMode::reflect}), roll(x, {3, 13}, {1, 2})};
    if (is_float(type)) {
        const Value with_nan = c.input(type, x.shape(), except(uniform(-9, 9), 17, nan));
        const SoftmaxOptions options{.mask = c.input(f32, {rows, 1}), .max_bias = 2, .sinks = c.input(f32, {2})};
        outputs.insert(outputs.end(), {diag_mask(x, {.past = 14}), rms_norm(x) + x, layer_norm(with_nan), l2_norm(x),
                                       softmax(with_nan, options)});
    }
    c.check(outputs);
    check_cpu_took(c, outputs, "shift_runs");
}

TEST_CASE("softmax takes rows that outgrow local memory", "[cpu-runs][.][slow]") {
    Case c;
    // So many that the cores need not share one.
    const std::int64_t rows = is_gpu() ? 9 : 4 * device().capabilities().compute_units;
    const Value x = c.input(GENERATE(f32, f16), {rows, 70001}, uniform(-9, 9));
    c.check({softmax(x)});
}

TEST_CASE("results that are streamed past the caches equal those that are not", "[cpu-runs][.][slow]") {
    // Each row starts at another place in a cache line.
    constexpr std::int64_t rows = 2112, few_rows = 33, columns = 4001;
    const Type type = GENERATE(f32, f16);
    Graph g;
    const Size n = g.symbol("rows", {few_rows, rows});
    const Value x = g.input("x", type, {n, columns}), turned = g.input("turned", type, {columns, n});
    const std::vector outputs{gelu(x) * slice(x, 1, 0, 1),  contiguous(x), layer_norm(x), softmax(x), roll(x, {5}, {1}),
                              contiguous(transpose(turned))};
    Plan plan = compile(g, outputs, device());

    std::vector<float> values(few_rows * columns);
    std::mt19937 random;
    for (float& value : values) value = static_cast<float>(random() % 1024) / 128 - 4;
    const std::vector<std::byte> block = encode(type, values);
    const std::int64_t size = bytes_of(type, 1);
    // x is the block over and over, and `turned` is its transpose.
    const auto run_on = [&](std::int64_t count) {
        std::vector<std::byte> whole(count * columns * size), across(whole.size());
        for (std::int64_t i = 0; i < count * columns; ++i) {
            const std::byte* value = &block[i % (few_rows * columns) * size];
            std::memcpy(&whole[i * size], value, size);
            std::memcpy(&across[(i % columns * count + i / columns) * size], value, size);
        }
        plan.set(n, count);
        plan.set(x, whole);
        plan.set(turned, across);
        plan.run();
        std::vector<std::vector<std::byte>> results;
        results.reserve(outputs.size());
        for (const Value& output : outputs) results.push_back(plan.read<std::byte>(output));
        return results;
    };
    const auto few = run_on(few_rows), all = run_on(rows);
    CHECK((few[1] == block && few[5] == block));
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        std::int64_t equal_blocks = 0;
        for (std::size_t at = 0; at < all[k].size(); at += block.size())
            equal_blocks += std::memcmp(&all[k][at], few[k].data(), block.size()) == 0 ? 1 : 0;
        CAPTURE(k);
        CHECK(equal_blocks == rows / few_rows);
    }
}

}  // namespace
}  // namespace quern::test
