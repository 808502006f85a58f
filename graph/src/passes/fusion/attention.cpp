// Joins rope, the writes to a KV cache and attention, through whatever views lie between them.
#include "ops/src/defs/attention/attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "graph/src/passes/fusion/fusion.hpp"
#include "graph/src/passes/rules.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/attention/rope.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

/// Where `value` lies, if it is a view of `base`, which lies at `start`, and no view between them needs a copy.
std::optional<Operand> place_of_view(const Rewriter& graph, int value, int base, const Operand& start) {
    if (value == base) return start;
    const Node& node = *graph.producer(value);
    const auto input = place_of_view(graph, node.inputs[0], base, start);
    if (!input) return {};
    Operand output = dense_operand(graph.type(value), input->address);
    return node.op->traits->view(node.attributes, *input, output) ? std::optional(output) : std::nullopt;
}

/// The same for two names of a match, where the base is dense.
std::optional<Operand> place_of_view(const Match& match, const std::string& view, const std::string& base) {
    return place_of_view(match.graph(), match.index(view), match.index(base),
                         dense_operand(match[base].tensor_type(), {}));
}

/// Whether the view has the values of its base in their order.
bool keeps_order(const Match& match, const std::string& view, const std::string& base) {
    const auto place = place_of_view(match, view, base);
    return place && is_dense(*place);
}

/// What a step does to q and k before it attends. The last also norms v.
enum class HeadWork : std::uint8_t { none, rope, norm_and_rope, all_norms_and_rope };

/// For `name`, which is "q" or "k". The step takes the value "q_new" or "k_new".
std::string head_pattern(std::string_view name, HeadWork work) {
    if (work == HeadWork::none) return fmt::format("{}_new", name);
    const std::string x = work == HeadWork::rope ? fmt::format("{}_new", name)
                                                 : fmt::format("{0}_norm:rms_norm({0}_new, {0}_gain)", name);
    return fmt::format("{0}_turned:reshape/permute*({0}_rope:rope({1}, position, frequencies))", name, x);
}

std::string step_pattern(HeadWork work) {
    const auto cached = [](std::string_view name, std::string_view row) {
        return fmt::format(
            "{0}:&reshape/permute/slice*({0}_write:set_rows({0}_cache:&reshape/permute/slice*({0}_state), {0}_index, "
            "{1}, ...))",
            name, row);
    };
    return fmt::format("attention({}, {}, {}, ...)", head_pattern("q", work), cached("k", head_pattern("k", work)),
                       cached("v", work == HeadWork::all_norms_and_rope ? "v_norm:rms_norm(v_new)" : "v_new"));
}

Size sequences_of(const Match& match) { return from_end(match.result().shape, 4); }

/// Whether there is one sequence, or else pages, and a row of the new q, k and v for each sequence.
bool has_a_token_for_each_sequence(const Match& match) {
    const Size sequences = sequences_of(match);
    const auto has_rows = [&](const char* name) { return match[name].rank() > 1 && match[name].size(0) == sequences; };
    return from_end(match.result().shape, 3) == 1 &&
           (sequences == 1 || (match.root().attributes.as<AttentionAttributes>().page_size != 0 &&
                               std::ranges::all_of(std::array{"q_new", "k_new", "v_new"}, has_rows)));
}

/// Whether all else that reads the written cache comes after the attention, which then cannot depend on it.
bool is_first_reader(const Match& match, const std::string& name) {
    const Rewriter& graph = match.graph();
    const Node* reader = &match.root();
    for (int value = match.index(name);; reader = graph.producer(value), value = reader->inputs[0]) {
        const auto comes_before = [&](const Node* user) {
            return user != reader && graph.order_of(*user) <= graph.order_of(match.root());
        };
        if (std::ranges::any_of(graph.users(value), comes_before)) return false;
        if (value == match.index(name + "_write")) return true;
    }
}

/// Whether "k" or "v" is the first rows of a state that has just had a row written for each sequence.
bool is_written_cache(const Match& match, const std::string& name) {
    const Rewriter& graph = match.graph();
    const TensorType& read = graph.type(match.index(name));
    if (!graph.graph().values[match.index(name + "_state")].state || graph.is_state(match.index(name + "_new")) ||
        match[name + "_index"].tensor_type().count() != sequences_of(match) || from_end(read.shape, 4) != 1 ||
        std::ranges::count(match.root().inputs, match.index(name)) != 1 || !is_first_reader(match, name))
        return false;
    const auto cache = place_of_view(match, name + "_cache", name + "_state");
    if (!cache || !has_dense_rows(*cache)) return false;
    const auto wanted = cache_by_heads(*cache, from_end(read.shape, 2), read.shape.back()),
               found = place_of_view(graph, match.index(name), match.index(name + "_write"), *cache);
    if (!wanted || !found || found->address.offset != wanted->address.offset) return false;
    for (const std::size_t back : {1, 2, 3})
        if (from_end(read.shape, back) != 1 && from_end(found->strides, back) != from_end(wanted->strides, back))
            return false;
    // `can_run` sees dense caches. Heads that lie whole heads apart are as well aligned as those.
    const std::int64_t width = read.shape.back().value();
    return wanted->strides[0].is_multiple_of(width) && wanted->strides[1].is_multiple_of(width) &&
           wanted->address.offset.is_multiple_of(bytes_of(read.type, width));
}

/// Whether the ropes are alike, and turn the attention's own heads at one position for each sequence.
bool turns_heads_alike(const Match& match) {
    const Attributes& rope = match.node("q_rope").attributes;
    const Size sequences = sequences_of(match);
    const auto turns_heads = [&](const std::string& name) {
        const Value turned = match[name + "_rope"];
        const Size tokens = count_of(std::span(turned.shape()).first(turned.rank() - 2));
        return turned.type() == f32 && turned.size(-1) == match["k"].size(-1) &&
               (sequences == 1 || tokens == sequences) && keeps_order(match, name + "_turned", name + "_rope");
    };
    return rope == match.node("k_rope").attributes && turns_heads("q") && turns_heads("k") &&
           match["position"].tensor_type().count() == sequences * rope.as<RopeAttributes>().section_count();
}

Replacement attention_step(Match& match, const FusionTarget& target) {
    const Node& root = match.root();
    const Shape& result = match.result().shape;
    if (!has_a_token_for_each_sequence(match) || match.graph().is_state(match.index("q_new")) ||
        !is_written_cache(match, "k") || !is_written_cache(match, "v") ||
        match.index("k_state") == match.index("v_state") || match["k_cache"].size(0) != match["v_cache"].size(0))
        return {};

    const auto form = root.attributes.as<AttentionAttributes>();
    const auto input = [&](std::string_view name) { return &match.index(name); };
    Named<AttentionStepAttributes, AttentionStepInputs> named;
    auto& [step, in] = named;
    step = {{form}, match["k"].size(-3)};
    step.batched = result.size() == 4;
    in = {named_inputs<AttentionInputs>(form, root.inputs), input("k_cache"), input("v_cache"), input("k_index")};
    in.q = input("q_new"), in.k = input("k_new"), in.v = input("v_new");
    step.two_indices = match.index("v_index") != match.index("k_index");
    if (step.two_indices) in.value_index = input("v_index");
    std::string label = "set_rows+set_rows+attention";

    if (match.has("q_rope")) {
        if (!turns_heads_alike(match)) return {};
        step.turned = true, step.rope = match.node("q_rope").attributes.as<RopeAttributes>();
        in.position = input("position"), in.frequencies = input("frequencies");
        label = "rope+rope+" + label;
    }
    if (match.has("q_norm")) {
        const Node &of_q = match.node("q_norm"), &of_k = match.node("k_norm");
        const auto norm = of_q.attributes.as<NormAttributes>();
        if (!norm.gain || of_q.attributes != of_k.attributes) return {};
        step.normed = true, step.eps = norm.eps;
        in.q_gain = input("q_gain"), in.k_gain = input("k_gain");
        label = of_q.label + "+" + of_k.label + "+" + label;
    }
    if (match.has("v_norm")) {
        const Node& of_v = match.node("v_norm");
        if (of_v.attributes != Attributes::from(NormAttributes{.eps = step.eps}) || match["v_new"].type() != f32 ||
            match["v_new"].size(-1) != result.back())
            return {};
        step.normed_values = true;
        label = of_v.label + "+" + label;
    }
    Node fused = named.in_place_of({.op = match.graph().op("attention_step"),
                                    .outputs = {match.index("k_write"), match.index("v_write"), root.outputs[0]},
                                    .where = root.where,
                                    .label = label});
    return target.can_run(fused) ? Replacement(std::move(fused)) : Replacement{};
}

Replacement turned_attention(Match& match, const FusionTarget& target) {
    const Node &root = match.root(), &rope = match.node("rope");
    Named<TurnedAttentionAttributes, TurnedAttentionInputs> named;
    auto& [form, in] = named;
    form = {root.attributes.as<AttentionAttributes>(), true, rope.attributes.as<RopeAttributes>()};
    if (match["rope"].type() != f32 || match["position"].tensor_type().count() != form.rope.section_count() ||
        std::ranges::count(root.inputs, match.index("rope")) != 1)
        return {};
    in = {named_inputs<AttentionInputs>(form, root.inputs), &match.index("position"), &match.index("frequencies")};
    in.q = &match.index("q");
    std::string label = rope.label + "+" + root.label;
    if (match.has("norm")) {
        const auto norm = match.node("norm").attributes.as<NormAttributes>();
        if (!norm.gain) return {};
        form.normed = true, form.eps = norm.eps, in.q_gain = &match.index("gain");
        label = match.node("norm").label + "+" + label;
    }
    Node fused = named.in_place_of(
        {.op = match.graph().op("turned_attention"), .outputs = root.outputs, .where = root.where, .label = label});
    return target.can_run(fused) ? Replacement(std::move(fused)) : Replacement{};
}

Replacement rope_store(Match& match) {
    const Node &write = match.root(), &rope = match.node("rope");
    const ValueData& table = match.graph().graph().values[match.index("table")];
    const Value turned = match["rope"];
    if (!table.state || !is_float(table.type.type) || turned.type() != f32 || !keeps_order(match, "rows", "rope") ||
        count_of(std::span(table.type.shape).subspan(1)) != turned.size(-2) * turned.size(-1))
        return {};
    auto in = named_inputs<RopeInputs>(RopeOp::turn, rope.inputs);
    in.table = &match.index("table"), in.indices = &match.index("indices");
    if (write.inputs.size() > 3) in.superseded = &write.inputs.back();
    return Node{match.graph().op("rope_store"),
                rope.attributes,
                listed_inputs(RopeOp::store, in),
                write.outputs,
                write.where,
                "rope+set_rows"};
}

Replacement normed_rope(Match& match, const FusionTarget& target, RopeOp op) {
    const Node &rope = match.root(), &norm = match.node("norm");
    const auto form = norm.attributes.as<NormAttributes>();
    if (norm.attributes != Attributes::from(NormAttributes{.eps = form.eps, .gain = true}) ||
        match["x"].type() != f32 || match["norm"].type() != f32)
        return {};
    auto in = named_inputs<RopeInputs>(stores_heads(op) ? RopeOp::store : RopeOp::turn, rope.inputs);
    in.x = &match.index("x"), in.gain = &match.index("gain");
    Node fused{match.graph().op("normed_" + rope.op->name),
               Attributes::from(NormedRopeAttributes{rope.attributes.as<RopeAttributes>(), form.eps}),
               listed_inputs(op, in),
               rope.outputs,
               rope.where,
               norm.label + "+" + rope.label};
    return target.can_run(fused) ? Replacement(std::move(fused)) : Replacement{};
}

}  // namespace

void fuse_attention_steps(Rewriter& graph, const FusionTarget& target) {
    Rules rules;
    for (const HeadWork work : {HeadWork::all_norms_and_rope, HeadWork::norm_and_rope, HeadWork::rope, HeadWork::none})
        rules.push_back(
            {"attention step", step_pattern(work), [&](Match& match) { return attention_step(match, target); }});
    rules.push_back({"rope before attention",
                     "attention(rope:rope({norm:rms_norm(q, gain) | q}, position, frequencies), ...)",
                     [&](Match& match) { return turned_attention(match, target); }});
    rewrite(graph, rules);
}

void fuse_rope_stores(Rewriter& graph) {
    rewrite(graph, {{"rope into a cache", "set_rows(table, indices, rows:reshape/permute*(rope:rope(...)), ...)",
                     rope_store}});
}

void fuse_norms_into_ropes(Rewriter& graph, const FusionTarget& target) {
    rewrite(graph, {{"norm before rope", "rope(norm:rms_norm(x, gain), ...)",
                     [&](Match& match) { return normed_rope(match, target, RopeOp::normed_turn); }},
                    {"norm before rope into a cache", "rope_store(_, _, norm:rms_norm(x, gain), ...)",
                     [&](Match& match) { return normed_rope(match, target, RopeOp::normed_store); }}});
}

}  // namespace quern::detail
