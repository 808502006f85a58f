// A few bytes of a graph file can declare any size, so planning must cost nothing in proportion to one.
#include <fmt/core.h>

#include <bit>
#include <map>
#include <utility>

#include "graph/src/plan/planner.hpp"
#include "quern/quern.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "tests/support/described.hpp"
#include "tests/support/device.hpp"
#include "tests/support/device_lists.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/memory_in_use.hpp"

namespace quern::test::huge_sizes {
namespace {

Weight unreadable(const std::string& name, Type type, const Extents& shape) {
    return Weight::from_rows(name, type, shape, [](auto, auto) { throw FileError("read"); });
}

/// Two rows of a table that must not be read.
struct Lookup {
    Lookup(Type type, const Extents& shape)
        : table(graph.weight(unreadable("table", type, shape))),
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

TEST_CASE("heads too wide for 32 bits are left to the generic attention", "[planner]") {
    Graph graph;
    const Value x = graph.input("x", f32, {2, 1, (std::int64_t{1} << 36) - 2});
    for (const Capabilities& gpu : {adreno_x1(), arc_a750()})
        CHECK(explain(graph, {attention(x, x, x)}, gpu).find("generic/attention") != std::string::npos);
}

/// How many axes of a node's inputs have each size.
std::map<std::int64_t, int> count_axes(const detail::GraphData& graph, const detail::Node& node) {
    std::map<std::int64_t, int> counts;
    for (const int input : node.inputs)
        for (const Size& size : graph.values[input].type.shape) ++counts[size.value()];
    return counts;
}

struct Stretch {
    std::int64_t from, to;
    /// A bit for each axis of size `from`, set if that one grows.
    unsigned chosen;
};

/// Plans a call like `node` for each family, and returns for how many it was not refused.
int plan_stretched(const detail::GraphData& original, const detail::Node& node, Stretch stretch) {
    static const std::vector devices{mali_g610(), adreno_x1(), arc_a750(), hopper(), eight_cores()};
    int planned = 0;
    try {
        Graph graph;
        std::vector<Value> inputs;
        for (const int input : node.inputs) {
            const detail::ValueData& value = original.values[input];
            Extents shape = detail::evaluate(value.type.shape, {});
            for (std::int64_t& size : shape)
                if (size == stretch.from && std::exchange(stretch.chosen, stretch.chosen / 2) % 2 == 1)
                    size = stretch.to;
            const std::string name = std::to_string(inputs.size());
            inputs.push_back(value.weight ? graph.weight(unreadable(name, value.type.type, shape))
                                          : graph.input(name, value.type.type, {shape.begin(), shape.end()}));
        }
        const std::vector<Value> outputs = graph.apply(node.op->name, inputs, node.attributes);
        for (const Capabilities& target : devices) {
            try {
                explain(graph, outputs, target);
                ++planned;
            } catch (const Error&) {
                continue;
            }
        }
    } catch (const Error&) {
        return 0;
    }
    return planned;
}

// Axes that must agree have to grow together, or the call never reaches a variant. Some ops have too many equal axes
// to try every set of them, so only the smallest and the largest sets grow.
TEST_CASE("every op with an axis or an area beyond 32 bits is planned or refused", "[planner]") {
    detail::GraphData original = detail::data_of(load_graph(QUERN_FIXTURES "/version-1.quern", device()).graph);
    for (const detail::Symbol& symbol : std::vector(original.symbols)) original.substitute(symbol.id, 2);
    constexpr std::int64_t wrap = std::int64_t{1} << 32;

    std::map<std::string, int> plans_of_op;
    for (const detail::Node& node : original.nodes)
        for (const auto& [from, axes] : count_axes(original, node))
            for (const std::int64_t to : {wrap >> 15, wrap / 2, wrap, wrap + from, 16 * wrap - from, 256 * wrap}) {
                INFO(fmt::format("{} with {} for {}", node.op->name, to, from));
                for (unsigned chosen = 1; chosen < 1U << axes; ++chosen)
                    if (std::popcount(chosen) <= 2 || std::popcount(chosen) >= axes - 2)
                        plans_of_op[node.op->name] += plan_stretched(original, node, {from, to, chosen});
            }
    for (const auto& [op, plans] : plans_of_op) {
        INFO(op);
        CHECK(plans > 0);
    }
}

}  // namespace
}  // namespace quern::test::huge_sizes
