#include "graph/src/plan/selection.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "graph/src/plan/contests.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

Task with_dense_operands(const Node& node, const GraphData& graph) {
    Task task{node};
    for (const int input : node.inputs) task.inputs.push_back(dense_operand(graph.values[input].type, {}));
    for (const int output : node.outputs) task.outputs.push_back(dense_operand(graph.values[output].type, {}));
    return task;
}

bool reads_tiles(const Node& node, std::size_t input) { return node.op->traits->reads_tiles(node.attributes, input); }

}  // namespace

std::string kind_of_use(const OpDefinition& op, const Variant& variant) { return op.name + " " + variant.full_name(); }

std::string kind_of_call(const Task& task, const Variant& variant) {
    std::string kind = kind_of_use(*task.node.op, variant);
    for (const Operand& input : task.inputs) kind.append(" ").append(name_of(input.type));
    return kind;
}

Call call_of(const Task& task, const PlannerSettings& settings) {
    return {task.node.attributes, task.inputs, task.outputs, settings.device, settings.options.precision};
}

Layout wish_of(const Variant& variant, const Task& task, const PlannerSettings& settings) {
    return variant.traits->layout ? variant.traits->layout(call_of(task, settings)) : Layout{};
}

bool takes_tiles(const Node& node, std::size_t input, const GraphData& graph) {
    return graph.values[node.inputs[input]].type.rank() == node.op->traits->tiled_rank && reads_tiles(node, input);
}

Selection::Selection(const PlannerSettings& settings, const GraphData& graph)
    : settings_(settings), registry_(*graph.registry), shared_values_(static_cast<int>(graph.values.size())) {
    for (int value = 0; value < shared_values_; ++value)
        if (const auto& weight = graph.values[value].weight) admit(value, *weight, true);
    for (const auto& node : graph.nodes)
        for (std::size_t i = 0; i < node.inputs.size(); ++i)
            if (graph.values[node.inputs[i]].weight && !takes_tiles(node, i, graph)) layouts_[node.inputs[i]] = {};
}

void Selection::admit(int value, const Weight& weight, bool can_be_tiled) {
    const auto& placed_layout = settings_.lessons.placed_layout;
    if (!can_be_tiled || is_integer(weight.type()))
        layouts_[value] = {};
    else if (const auto placed = placed_layout ? placed_layout(weight) : std::nullopt)
        layouts_.try_emplace(value, *placed);
}

bool Selection::share_layout(int first, int second) const {
    return std::max(first, second) < shared_values_ && layouts_.contains(first) == layouts_.contains(second) &&
           layout_of(first) == layout_of(second);
}

Layout Selection::layout_of(int weight) const { return layouts_.contains(weight) ? layouts_.at(weight) : Layout{}; }

std::vector<const Variant*> Selection::ranked(const OpDefinition& op) const {
    const std::string& preferred = settings_.options.preferred;
    const auto is_preferred = [&](const Variant& one) { return !preferred.empty() && one.full_name() == preferred; };
    const auto rank = [&](const Variant* variant) {
        return std::tuple{!is_preferred(*variant), variant->traits->built_in,
                          variant->family != settings_.device.family};
    };
    std::vector<const Variant*> variants;
    for (const auto& variant : op.variants)
        if (serves(registry_, variant, settings_.device.family) || is_preferred(variant)) variants.push_back(&variant);
    std::ranges::stable_sort(variants, {}, rank);
    return variants;
}

std::string Selection::exclusion(const Variant& variant, const Task& task) const {
    if (const auto& excluded = settings_.lessons.excluded; !excluded.empty())
        for (const auto& key : {kind_of_use(*task.node.op, variant), kind_of_call(task, variant)})
            if (excluded.contains(key)) return excluded.at(key);
    return "";
}

std::string Selection::objection(const Variant& variant, const Task& task) const {
    if (std::string reason = exclusion(variant, task); !reason.empty()) return reason;
    if (!variant.traits->built_in) {
        if (task.node.fused) return "takes no fused calls";
        if (!variant.traits->layout && std::ranges::any_of(task.inputs, is_tiled))
            return "needs a weight in GGUF's order";
    }
    return variant.declines ? variant.declines(call_of(task, settings_)) : "";
}

bool Selection::can_run(const Node& node, const GraphData& graph) const {
    return std::ranges::any_of(ranked(*node.op), [&](const Variant* variant) {
        // A weight will lie as the variant wishes, unless its layout is settled.
        Task task = with_dense_operands(node, graph);
        const Layout wish = wish_of(*variant, task, settings_);
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            const int input = node.inputs[i];
            if (input < shared_values_ && graph.values[input].weight && takes_tiles(node, i, graph))
                task.inputs[i].layout = layouts_.contains(input) ? layout_of(input) : wish;
        }
        return objection(*variant, task).empty();
    });
}

bool Selection::is_taken_by_app(const Node& node, const GraphData& graph) const {
    if (std::ranges::all_of(node.op->variants, [](const Variant& variant) { return variant.traits->built_in; }))
        return false;
    const Task task = with_dense_operands(node, graph);
    return std::ranges::any_of(ranked(*node.op), [&](const Variant* variant) {
        return !variant->traits->built_in && objection(*variant, task).empty();
    });
}

void Selection::choose_usual(Task& task, const OpenWeights& open, const std::optional<Layout>& settled) const {
    const auto is_fallback = [&](const Variant& variant) { return policy_of(registry_, variant.family).is_fallback; };
    task.variant = nullptr;
    task.declined.clear();
    // Among the variants that have declined.
    bool has_failed = false, has_own = false;
    for (const Variant* variant : ranked(*task.node.op)) {
        const Layout wish = settled ? *settled : wish_of(*variant, task, settings_);
        for (const auto& [weight, operand] : open) operand->layout = wish;
        const std::string reason = objection(*variant, task);
        if (reason.empty()) {
            task.variant = variant;
            break;
        }
        task.declined.push_back(variant->full_name() + " " + reason);
        has_failed = has_failed || !exclusion(*variant, task).empty();
        has_own = has_own || (variant->traits->built_in && !is_fallback(*variant));
    }
    task.is_makeshift = task.variant != nullptr && (has_failed || (has_own && is_fallback(*task.variant)));
}

const Variant* Selection::winner_of(Contest contest, Task& task,
                                    const std::function<bool(const Variant&)>& is_rival) const {
    const std::optional<std::string> winner = settings_.lessons.winner_of(contest.name);
    if (winner && winner->empty()) return nullptr;
    const bool has_one_row = most_rows_of(task) == 1;
    for (const Variant* variant : ranked(*task.node.op)) {
        if (winner ? variant->full_name() != *winner : has_one_row && variant->traits->is_for_many_rows) continue;
        if (variant == task.variant || !variant->traits->built_in || !is_rival(*variant)) continue;
        if (winner) return variant;
        contest.rivals.push_back(variant);
    }
    // Within a family, the order is its authors' best guess. Between families it is least sure.
    const auto stranger = std::ranges::find_if(
        contest.rivals, [&](const Variant* rival) { return rival->family != task.variant->family; });
    if (stranger != contest.rivals.end()) std::rotate(contest.rivals.begin(), stranger, stranger + 1);
    if (!contest.rivals.empty()) task.contests.push_back(std::move(contest));
    return nullptr;
}

void Selection::heed_races(Task& task, const OpenWeights& open, bool is_settled) const {
    const std::string kind = kind_for_races(task, call_of(task, settings_));
    if (kind.empty()) return;
    const Variant* usual = task.variant;
    if (!open.empty() && !is_settled) {
        std::vector<Layout> tried{*open.front().second->layout};
        const auto brings_its_layout = [&](const Variant& variant) {
            const Layout wish = wish_of(variant, task, settings_);
            if (std::ranges::count(tried, wish) != 0) return false;
            for (const auto& [weight, operand] : open) operand->layout = wish;
            if (objection(variant, task).empty()) tried.push_back(wish);
            for (const auto& [weight, operand] : open) operand->layout = tried.front();
            return tried.back() == wish;
        };
        if (winner_of({"the layout for " + kind, true}, task, brings_its_layout) != nullptr)
            choose_usual(task, open, tried.back());
    }

    const auto tiled = std::ranges::find_if(task.inputs, is_tiled);
    const std::string name = tiled == task.inputs.end() ? kind : kind + ", in " + tiled->layout->to_string();
    const auto takes_it = [&](const Variant& variant) { return objection(variant, task).empty(); };
    if (const Variant* winner = winner_of({name}, task, takes_it)) task.variant = winner;
    if (task.variant == usual) return;
    std::erase_if(task.declined, [&](const std::string& line) { return line.starts_with(usual->full_name() + " "); });
    task.declined.push_back(usual->full_name() + " lost a race");
    task.is_makeshift = false;
}

void Selection::choose(Task& task, const StepList& list) {
    OpenWeights open;
    std::optional<Layout> settled;
    for (std::size_t i = 0; i < task.inputs.size(); ++i) {
        const Storage& storage = list.storages[task.inputs[i].address.storage];
        if (storage.kind != Storage::Kind::weight || !reads_tiles(task.node, i)) continue;
        if (layouts_.contains(storage.owner))
            task.inputs[i].layout = settled.emplace(layouts_[storage.owner]);
        else
            open.emplace_back(storage.owner, &task.inputs[i]);
    }
    choose_usual(task, open, settled);
    if (settings_.lessons.winner_of && task.variant != nullptr && task.variant->traits->built_in)
        heed_races(task, open, settled.has_value());
    if (task.variant == nullptr && !task.node.op->reference)
        reject(task.node.where, task.node.label, "it has no reference, and no variant takes {} on this device{}{}",
               describe_operands(task), task.declined.empty() ? "" : ": ", join(task.declined, "; "));
    for (const auto& [weight, operand] : open) {
        if (task.variant == nullptr) operand->layout = {};
        layouts_[weight] = *operand->layout;
    }
}

void Selection::choose(std::vector<StepList>& lists) {
    // Ops that have wishes for a layout go first. The others take what they find.
    const auto has_wishes = [](const Task& task) {
        return std::ranges::any_of(task.node.op->variants,
                                   [](const Variant& variant) { return static_cast<bool>(variant.traits->layout); });
    };
    for (const bool wishing : {true, false})
        for (auto& list : lists)
            for (auto& task : list.tasks)
                if (has_wishes(task) == wishing) choose(task, list);
    for (auto& list : lists)
        for (auto& watch : list.watches)
            if (const Storage& storage = list.storages[watch.operand.address.storage];
                storage.kind == Storage::Kind::weight)
                watch.operand.layout = layout_of(storage.owner);
}

}  // namespace quern::detail
