#include "graph/src/plan/planner.hpp"

#include <algorithm>
#include <set>

#include "graph/src/passes/canonical/canonical.hpp"
#include "graph/src/passes/fusion/fusion.hpp"
#include "graph/src/plan/phases.hpp"
#include "graph/src/plan/selection.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/base/parallel.hpp"

namespace quern::detail {
namespace {

/// The symbol that most often decides how many tokens an op has.
std::optional<Symbol> token_symbol_of(const GraphData& graph) {
    std::map<std::uint64_t, int> votes;
    for (const auto& node : graph.nodes) {
        if (!node.op->traits->tokens) continue;
        std::vector<TensorType> types;
        types.reserve(node.inputs.size());
        for (const int input : node.inputs) types.push_back(graph.values[input].type);
        for (const auto& symbol : symbols_in(node.op->traits->tokens(types))) ++votes[symbol.id];
    }
    if (votes.empty()) return {};
    return *std::ranges::max_element(graph.symbols, {}, [&](const Symbol& symbol) { return votes[symbol.id]; });
}

std::vector<Bounds> token_ranges(const Blueprint& blueprint, Bounds all) {
    std::vector<std::int64_t> ends = blueprint.policy().range_ends(blueprint.device);
    if (all.min == 0) ends.insert(ends.begin(), 0);
    ends.push_back(all.max);
    std::vector<Bounds> ranges;
    for (std::int64_t next = all.min; const std::int64_t end : ends) {
        if (end < next || next > all.max) continue;
        ranges.push_back({next, std::min(end, all.max)});
        next = end + 1;
    }
    return ranges;
}

void gather_sources(const Selection& selection, Blueprint& blueprint) {
    std::set<int> inputs, states;
    for (const auto& list : blueprint.lists)
        for (const auto& storage : list.storages) {
            if (storage.kind == Storage::Kind::input) inputs.insert(storage.owner);
            if (storage.kind == Storage::Kind::state) states.insert(storage.owner);
            if (storage.kind == Storage::Kind::weight)
                blueprint.weights[storage.owner] = selection.layout_of(storage.owner);
        }
    blueprint.inputs.assign(inputs.begin(), inputs.end());
    blueprint.states.assign(states.begin(), states.end());
}

/// Gives the lists' storages their places in arenas, which all lists share, and then forms chains.
void place_and_chain(Blueprint& blueprint, const PlannerSettings& settings) {
    std::vector<std::vector<std::int64_t>> needs(blueprint.lists.size());
    parallel_for(std::ssize(needs), [&](std::int64_t number) {
        StepList& list = blueprint.lists[number];
        needs[number] = plan_arenas(list, shared_buffer_bytes(blueprint.device));
        if (settings.options.fuse && settings.options.chain && settings.lessons.chains_build)
            form_chains(list, blueprint);
    });
    auto& shared = blueprint.arena_bytes;
    for (const auto& bytes : needs) {
        shared.resize(std::max(shared.size(), bytes.size()));
        std::ranges::transform(bytes, shared, shared.begin(), std::ranges::max);
    }
    place_chain_counters(blueprint);
}

}  // namespace

std::vector<int> checked_outputs(const Graph& graph, const std::vector<Value>& outputs) {
    std::vector<int> indices;
    std::set<int> seen;
    for (const auto& output : outputs) {
        if (output.graph_id() != graph.id())
            fail<GraphError>("compile: the output {} belongs to another graph", output.tensor_type());
        if (seen.insert(output.index()).second) indices.push_back(output.index());
    }
    return indices;
}

void check_countable(const GraphData& graph) {
    // Leaves room for 8 bytes a value, and for tiles that pad a narrow matrix to 128 times its size.
    constexpr double most_values = 0x1p50;
    double total = 0;
    for (const ValueData& value : graph.values) {
        double count = 1;
        for (const Size& size : value.type.shape) count *= std::max(1.0, static_cast<double>(size.max()));
        if ((total += count) > most_values)
            fail<OutOfMemoryError>("with {}, the graph's tensors have more than 2^50 values, which is Quern's limit",
                                   value.type);
    }
}

std::vector<Requirement> requirements_of(const GraphData& live) {
    std::vector<Requirement> requirements;
    std::set<std::string> seen;
    for (const auto& node : live.nodes)
        for (const auto& [size, limit, message] : node.requirements)
            if (seen.insert((size - limit).to_string()).second)
                requirements.push_back(
                    {size, limit, fmt::format("{}: {} ({})", node.label, message, describe(node.where))});
    return requirements;
}

Planner::Planner(PlannerSettings settings) : settings_(std::move(settings)) {
    settings_.device.max_group_size = std::min(settings_.device.max_group_size, settings_.lessons.max_group_size);
}

Blueprint Planner::plan(const Graph& graph, const std::vector<Value>& outputs) const {
    return plan(data_of(graph), checked_outputs(graph, outputs));
}

Blueprint Planner::plan(GraphData graph, std::vector<int> outputs) const {
    check_countable(graph);
    split_large_weights(graph, settings_.device.max_allocation_bytes);
    Blueprint blueprint{settings_.device, settings_.options.precision, std::move(graph), std::move(outputs)};
    const Rewriter live(blueprint.graph, blueprint.outputs);
    blueprint.requirements = requirements_of(live.graph());
    const auto& symbol = blueprint.token_symbol = token_symbol_of(live.graph());

    Selection selection(settings_, live.graph());
    const auto ranges = symbol ? token_ranges(blueprint, symbol->bounds) : std::vector{Bounds{}};
    blueprint.lists.resize(ranges.size());
    parallel_for(std::ssize(ranges), [&](std::int64_t number) {
        const Bounds range = ranges[number];

        GraphData specialised = blueprint.graph;
        if (symbol)
            specialised.substitute(symbol->id,
                                   range.min == range.max ? range.min : size_of({symbol->id, symbol->name, range}));
        for (Node& node : specialised.nodes) node.fusable = !selection.is_taken_by_app(node, specialised);
        resolve_repeated_indices(specialised);
        Rewriter rewriter(std::move(specialised), blueprint.outputs);
        if (settings_.options.fuse)
            fuse(rewriter, {[&](int first, int second) { return selection.share_layout(first, second); },
                            [&](const Node& node) { return selection.can_run(node, rewriter.graph()); }});
        (blueprint.lists[number] = lower(rewriter, blueprint.outputs)).tokens = range;
    });
    selection.choose(blueprint.lists);
    gather_sources(selection, blueprint);

    make_steps(blueprint, settings_);
    place_and_chain(blueprint, settings_);
    return blueprint;
}

}  // namespace quern::detail
