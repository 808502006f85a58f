// Names come from files, so they must never reach a compiler.
#include <set>

#include "graph/src/compile/checks/samples.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/llama_layers.hpp"

namespace quern::test {
namespace {

/// It would end a string or a statement, and is still allowed in a symbol's name.
const std::string odd_ending = "\"; } #error é \\";

std::vector<Capabilities> one_of_each_family() {
    return {mali_g610(), eight_cores(), hopper(), adreno_x1(), arc_a750()};
}

std::set<std::string> sources_of(const detail::Blueprint& blueprint) {
    std::set<std::string> sources;
    for (const detail::StepList& list : blueprint.lists) {
        for (const detail::Step& step : list.steps)
            if (step.kind == detail::Step::Kind::kernel) sources.insert(detail::program_text(step.launch));
        for (const detail::Chain& chain : list.chains) sources.insert(detail::chain_text(chain.shape));
    }
    return sources;
}

TEST_CASE("a model's kernels are the same whatever its weights, inputs and symbols are called", "[faults][names]") {
    const Llama plain(5), odd(5, q4_0, odd_ending);
    for (const Capabilities& described : one_of_each_family()) {
        INFO(described.name);
        const detail::Planner planner({.device = described});
        const auto sources = sources_of(planner.plan(plain.graph, {plain.x}));
        CHECK(sources.size() > 3);
        CHECK((sources_of(planner.plan(odd.graph, {odd.x})) == sources));
    }
}

TEST_CASE("no op's kernels hold the name of a value", "[.slow][faults][names]") {
    int checked = 0;
    for (const OpDefinition* op : OpRegistry::standard().definitions())
        for (const detail::Sample& sample : detail::samples_of(*op)) {
            detail::Trial trial(device());
            std::vector<int> outputs;
            for (const Value& output : sample(trial)) outputs.push_back(output.index());
            detail::GraphData graph = trial.graph.data();
            for (detail::ValueData& value : graph.values) value.name = odd_ending;
            for (const Capabilities& described : one_of_each_family())
                for (const std::string& source :
                     sources_of(detail::Planner({.device = described}).plan(graph, outputs))) {
                    INFO(op->name << " on " << described.name);
                    CHECK(source.find(odd_ending) == std::string::npos);
                    ++checked;
                }
        }
    CHECK(checked > 1000);
}

}  // namespace
}  // namespace quern::test
