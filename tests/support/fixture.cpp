#include "tests/support/fixture.hpp"

#include <algorithm>

#include "graph/src/ir/interpreter.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"

namespace quern::test {
namespace {

HostArray contents_of(const Weight& weight) {
    return detail::to_host_array(weight.type(), weight.shape(), weight.bytes());
}

/// Runs only the nodes that the value depends on, since one graph holds all of a test's cases.
const HostArray& reference_of(const detail::GraphData& graph, int value, std::map<int, HostArray>& known) {
    if (known.contains(value)) return known[value];
    if (const auto& weight = graph.values[value].weight) return known[value] = contents_of(*weight);
    for (const detail::Node& node : graph.nodes) {
        if (std::ranges::count(node.outputs, value) == 0) continue;
        std::vector<HostArray> inputs;
        std::vector<TensorType> types;
        inputs.reserve(node.inputs.size());
        types.reserve(node.outputs.size());
        for (const int input : node.inputs) inputs.push_back(reference_of(graph, input, known));
        for (const int output : node.outputs) types.push_back(graph.values[output].type);
        const auto results = detail::run_reference(*node.op, node.attributes, inputs, types, {});
        for (std::size_t i = 0; i < results.size(); ++i) known[node.outputs[i]] = results[i];
    }
    return known.at(value);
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
    std::map<int, HostArray> known;
    const HostArray actual = reference_of(detail::data_of(graph), value.index(), known),
                    expected = contents_of(file_[name]);
    CHECK(actual.shape == expected.shape);
    CHECK(difference(actual.values, expected.values, tolerance) == "");
}

}  // namespace quern::test
