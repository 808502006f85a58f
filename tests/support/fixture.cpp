#include "tests/support/fixture.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/src/ir/interpreter.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"

namespace quern::test {
namespace {

HostArray contents_of(const Weight& weight) {
    return detail::to_host_array(weight.type(), weight.shape(), weight.bytes());
}

/// Runs only the nodes that the value depends on, since one graph holds all of a test's cases.
HostArray reference_of(detail::GraphData graph, int value) {
    std::set<int> needed{value};
    const auto is_needed = [&](int output) { return needed.contains(output); };
    for (const detail::Node& node : std::views::reverse(graph.nodes))
        if (std::ranges::any_of(node.outputs, is_needed)) needed.insert(node.inputs.begin(), node.inputs.end());
    std::erase_if(graph.nodes, [&](const detail::Node& node) { return std::ranges::none_of(node.outputs, is_needed); });
    return detail::interpret(graph, {}, {}).at(value);
}

}  // namespace

Fixture::Fixture(const std::string& family)
    : file_(WeightFile::open(QUERN_FIXTURES "/ops/" + family + ".safetensors")) {}

std::vector<float> Fixture::floats(std::string_view name) const {
    const std::vector<double> values = contents_of(file_[name]).values;
    return {values.begin(), values.end()};
}

void Fixture::check(std::string_view name, const Value& value, double tolerance) {
    INFO("'" << name << "' of " << file_.name());
    const HostArray actual = reference_of(detail::data_of(graph), value.index()), expected = contents_of(file_[name]);
    CHECK(actual.shape == expected.shape);
    CHECK(difference(actual.values, expected.values, tolerance) == "");
}

}  // namespace quern::test
