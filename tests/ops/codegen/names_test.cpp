// Names come from files, so they must never reach a compiler.
#include <fmt/core.h>

#include <set>
#include <sstream>

#include "info/check/samples.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "runtime/src/device/context.hpp"
#include "runtime/src/device/program_cache.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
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
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard()))
        for (const info::Sample& sample : info::samples_of(*op)) {
            detail::Trial trial(device());
            std::vector<int> outputs;
            for (const Value& output : sample(trial)) outputs.push_back(output.index());
            detail::GraphData graph = detail::data_of(trial.graph);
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

/// The functions and types that the text defines in a link's scope and leaves under their own names.
std::set<std::string> unscoped_names(const std::string& text) {
    std::set<std::string> names;
    std::istringstream lines(text.substr(text.find("_0\n")));
    for (std::string line; std::getline(lines, line) && !line.starts_with("#define PARAMETERS");) {
        const bool is_type = (line.starts_with("typedef ") || line.starts_with("} ")) && line.ends_with(';');
        if (!is_type && !line.starts_with("INLINE ")) continue;
        if (line.ends_with("));") && is_type) line.replace(line.find(" __attribute__"), std::string::npos, ";");
        line.resize(is_type ? line.size() - 1 : line.find('('));
        const std::string name = line.substr(line.find_last_of(" *") + 1);
        if (text.find(fmt::format("#define {0} {0}_", name)) == std::string::npos) names.insert(name);
    }
    return names;
}

TEST_CASE("a kernel that can be a link declares all its own names", "[names]") {
    std::map<std::string, detail::ChainShape> links;
    const OpRegistry& registry = OpRegistry::standard();
    for (const OpDefinition* op : detail::definitions_of(registry))
        for (const info::Sample& sample : info::samples_of(*op)) {
            detail::Trial trial(device());
            trial.outputs = sample(trial);
            for (const Capabilities& described : {eight_cores(), hopper()}) {
                const auto chaining = detail::policy_of(registry, described.family).chaining(described).value();
                const detail::StepList list = trial.steps({.device = described});
                for (const detail::Step& step : list.steps)
                    if (step.launch.traits->chainable)
                        links[detail::program_key(step.launch)] = {chaining, {step.launch}};
            }
        }
    CHECK(links.size() > 50);
    for (const auto& [key, shape] : links) {
        INFO(shape.kinds[0].file);
        CHECK(unscoped_names(detail::chain_text(shape)) == std::set<std::string>{});
    }

    detail::ChainShape undeclared = links.begin()->second;
    undeclared.kinds = {{"generic/copies/arange.cl", "arange"}};
    CHECK_ERROR(BuildError, "does not declare 'arange'", detail::chain_text(undeclared));
}

TEST_CASE("links whose functions come from macros or decoders build twice in one chain", "[names]") {
    const Capabilities& own = device().capabilities();
    const auto chaining = detail::policy_of(OpRegistry::standard(), own.family).chaining(own);
    Graph g;
    const Value q = g.input("q", f32, {1, 2, 32});
    const std::vector<Value> results{
        attention(q, g.input("k", q8_0, {5, 2, 32}), g.input("v", q4_0, {5, 2, 32})),
        rope(q, g.input("positions", i32, {1})),
        mul_mat(g.input("x", f32, {1, 37}), g.weight(Weight("w", f16, {16, 37}, std::vector<float>(16UL * 37))))};
    const Value y = results[GENERATE(0, 1, 2)];
    const Launch link = detail::Planner({.device = own}).plan(g, {y}).lists.at(0).steps.at(0).launch;
    if (!chaining || !link.traits->chainable) SKIP("needs a family that chains this op");
    const detail::ChainShape shape{.chaining = *chaining,
                                   .kinds = {link, link},
                                   .links = 2,
                                   .record_words = 32,
                                   .buffers = 1,
                                   .scratch_bytes = link.local_bytes};
    CHECK_NOTHROW(detail::Context::of(device()).programs().get(detail::chain_text(shape)));
}

}  // namespace
}  // namespace quern::test
