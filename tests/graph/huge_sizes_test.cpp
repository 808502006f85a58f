// A few bytes of a graph file can declare any size, so planning must cost nothing in proportion to one.
#include "graph/src/planner.hpp"
#include "quern/quern.hpp"
#include "tests/support/described.hpp"
#include "tests/support/device_lists.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/memory_in_use.hpp"

namespace quern::test::huge_sizes {
namespace {

/// Two rows of a table that must not be read.
struct Lookup {
    Lookup(Type type, const Extents& shape)
        : table(graph.weight(Weight::from_rows("table", type, shape, [](auto, auto) { throw FileError("read"); }))),
          rows(get_rows(table, graph.input("indices", i64, {2}))) {}

    Graph graph;
    Value table, rows;
};

TEST_CASE("a huge table is split without memory for each of its rows", "[planner]") {
    constexpr std::int64_t rows = (std::int64_t{1} << 31) - 1;
    const Lookup lookup(q4_0, {rows, 32});
    const std::int64_t before = memory_in_use();
    const detail::Blueprint blueprint = detail::Planner({.device = arc_a750()}).plan(lookup.graph, {lookup.rows});
    CHECK(memory_in_use() - before < 100'000'000);
    CHECK(blueprint.weights.size() > 2);
    CHECK(blueprint.memory().weights >= bytes_of(q4_0, rows * 32) + bytes_of(i32, rows));
}

TEST_CASE("a table whose rows i32 cannot number stays whole, and is refused", "[planner]") {
    const std::int64_t rows = std::int64_t{1} << GENERATE(31, 34);
    const Lookup lookup(q4_0, {rows, 32});
    const Device roomy = small_devices(std::int64_t{1} << 40, std::int64_t{4} << 30).front();
    CHECK_ERROR(OutOfMemoryError, "'table', which cannot be split", compile(lookup.graph, {lookup.rows}, roomy));
}

TEST_CASE("a graph whose bytes 64 bits could not count is refused", "[planner]") {
    constexpr std::int64_t most = std::int64_t{1} << 56;
    const char* cause = "which is Quern's limit";
    for (const Extents& shape : {Extents{most, 1}, Extents{most / 4, 4}, Extents{1, most / 2}, Extents{0, most / 2}}) {
        const Lookup lookup(f32, shape);
        CHECK_ERROR(OutOfMemoryError, cause, estimate_memory(lookup.graph, {lookup.rows}, mali_g610()));
        CHECK_ERROR(OutOfMemoryError, cause, compile(lookup.graph, {lookup.rows}, device_lists().front().devices));
    }

    Graph graph;
    std::vector<Value> inputs;
    while (inputs.size() < 1 << 12) inputs.push_back(graph.input(std::to_string(inputs.size()), i64, {most >> 8}));
    CHECK_ERROR(OutOfMemoryError, cause, estimate_memory(graph, inputs, mali_g610()));
}

}  // namespace
}  // namespace quern::test::huge_sizes
