#include "graph/src/plan/planner.hpp"

#include <algorithm>
#include <set>

#include "graph/src/passes/canonical/canonical.hpp"
#include "graph/src/passes/fusion/fusion.hpp"
#include "graph/src/passes/images/images.hpp"
#include "graph/src/plan/chains/lookahead.hpp"
#include "graph/src/plan/late_weights.hpp"
#include "graph/src/plan/measures.hpp"
#include "graph/src/plan/phases.hpp"
#include "graph/src/plan/selection.hpp"
#include "graph/src/plan/stalls.hpp"
#include "ops/src/core/definition.hpp"
#include "runtime/src/base/parallel.hpp"

namespace quern::detail {
namespace {

/// Runs the canonical passes on the blueprint's graph, and returns the values that then hold its outputs.
std::vector<int> simplify(Blueprint& blueprint, const PlanOptions& options) {
    for (Node& node : blueprint.graph.nodes) node.fusable = is_standard(*node.op);
    Rewriter graph(blueprint.graph, blueprint.outputs);
    // A run checks the sizes of what the caller wrote, whatever becomes of it.
    blueprint.requirements = requirements_of(graph.graph());
    if (!options.fuse) return blueprint.outputs;
    canonicalize(graph, options.precision);
    if (put_channels_last(graph, blueprint.policy().patch_channels)) canonicalize(graph, options.precision);
    blueprint.graph = graph.graph();
    blueprint.rewrites = graph.rewrites();
    return graph.outputs();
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
        std::optional<Chaining> chaining = blueprint.policy().chaining(blueprint.device);
        const bool may_chain = settings.options.fuse && settings.options.chain && settings.lessons.chains_build;
        if (chaining && (!may_chain || list.tokens.max > chaining->most_tokens)) chaining.reset();
        if (chaining) settle_fillers(list, *chaining);
        // A debugger, which also rules chains out, follows the tasks in their order.
        prepare_for_stalls(list, chaining, settings.options.chain);
        if (chaining && chaining->looks_ahead) chaining->looks_ahead = repays_lookahead(list);
        const int lead = chaining && chaining->looks_ahead ? blanking_lead : 0;
        needs[number] = plan_arenas(list, shared_buffer_bytes(blueprint.device), lead);
        if (chaining) form_chains(list, blueprint.device, *chaining);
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
    Blueprint blueprint{settings_.device, settings_.options.precision, std::move(graph), std::move(outputs)};
    const std::vector<int> results = simplify(blueprint, settings_.options);
    split_large_weights(blueprint.graph, settings_.device.max_allocation_bytes);
    const Rewriter live(blueprint.graph, results);

    Selection selection(settings_, live.graph());
    const auto ranges = settings_.options.by_rows ? row_ranges(blueprint, live.graph()) : std::vector<RowRange>(1);
    blueprint.lists.resize(ranges.size());
    std::vector<LateWeights> late(ranges.size());
    parallel_for(std::ssize(ranges), [&](std::int64_t number) {
        const RowRange& range = ranges[number];

        GraphData specialised = blueprint.graph;
        for (const Symbol& symbol : range.symbols()) specialised.substitute(symbol.id, range.size_of(symbol));
        for (Node& node : specialised.nodes) node.fusable = !selection.is_taken_by_app(node, specialised);
        resolve_repeated_indices(specialised);
        Rewriter rewriter(std::move(specialised), results);
        if (settings_.options.fuse)
            fuse(rewriter, {[&](int first, int second) { return selection.share_layout(first, second); },
                            [&](const Node& node) { return selection.can_run(node, rewriter.graph()); }});
        late[number] = late_weights_of(rewriter.graph(), live.graph());
        StepList& list = blueprint.lists[number] = lower(rewriter, blueprint.outputs);
        list.range = range;
        if (!range.measures().empty()) list.tokens = range.measures().front().bounds;
    });
    adopt_late_weights(late, blueprint, selection);
    selection.choose(blueprint.lists);
    for (StepList& list : blueprint.lists) store_values_rounded(list, settings_);
    gather_sources(selection, blueprint);

    make_steps(blueprint, settings_);
    place_and_chain(blueprint, settings_);
    return blueprint;
}

}  // namespace quern::detail
