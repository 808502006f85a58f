#include "info/op_catalogue.hpp"

#include <algorithm>
#include <quern/op_registry.hpp>
#include <quern/quern.hpp>

#include "graph/src/ir/graph_data.hpp"

namespace quern::info {
namespace {

/// Makes the operands of an example call. All but `floats` and `ids` have the type that is being tried.
struct Probe {
    Type type;
    Graph graph{};

    Value operator()(const Shape& shape = {4, 256}) { return graph.input("x", type, shape); }
    Value floats(const Shape& shape = {4, 256}) { return graph.input("floats", f32, shape); }
    Value ids(const Shape& shape = {4}) { return graph.input("ids", i32, shape); }
    /// For an op that has neither an operand nor a choice of type.
    void expect(const Value& result) const {
        if (result.type() != type) throw GraphError("the op gives another type");
    }
};

struct OpExample {
    std::string_view name;
    void (*call)(Probe& x);
    std::string_view operand{};
};

struct OpCategory {
    std::string_view name;
    std::vector<OpExample> ops;
};

// The function `op` with these arguments, which take their operands from the probe `x`.
#define CALL(op, ...) #op, [](Probe& x) { quern::op(__VA_ARGS__); }

// clang-format off
std::vector<OpCategory> op_categories() {
    static const Shape signal{1, 4, 256}, image{1, 4, 4, 256}, heads{1, 2, 4, 256}, matrices{1, 4, 256, 256};
    return {
        {"Arithmetic", {
            {CALL(add, x(), x())}, {CALL(sub, x(), x())}, {CALL(mul, x(), x())}, {CALL(div, x(), x())},
            {CALL(floor_divide, x(), x())}, {CALL(remainder, x(), x())},
            {CALL(pow, x(), x())}, {CALL(maximum, x(), x())}, {CALL(minimum, x(), x())}, {CALL(equal, x(), x())},
            {CALL(not_equal, x(), x())}, {CALL(less, x(), x())}, {CALL(less_equal, x(), x())},
            {CALL(greater, x(), x())}, {CALL(greater_equal, x(), x())}, {CALL(logical_and, x(), x())},
            {CALL(logical_or, x(), x())}, {CALL(logical_not, x())}, {CALL(is_nan, x())}, {CALL(where, x(), x(), x())},
            {CALL(scale, x(), 2)}, {CALL(clamp, x(), 0, 1)}}},
        {"Unary", {
            {CALL(abs, x())}, {CALL(neg, x())}, {CALL(sign, x())}, {CALL(step, x())}, {CALL(square, x())},
            {CALL(reciprocal, x())}, {CALL(sqrt, x())}, {CALL(rsqrt, x())}, {CALL(exp, x())}, {CALL(expm1, x())},
            {CALL(log, x())}, {CALL(log1p, x())}, {CALL(sin, x())}, {CALL(cos, x())}, {CALL(tan, x())},
            {CALL(atan, x())}, {CALL(atan2, x(), x())}, {CALL(erf, x())}, {CALL(floor, x())}, {CALL(ceil, x())},
            {CALL(round, x())}, {CALL(trunc, x())}}},
        {"Activations", {
            {CALL(relu, x())}, {CALL(leaky_relu, x())}, {CALL(elu, x())}, {CALL(gelu, x())}, {CALL(gelu_erf, x())},
            {CALL(gelu_quick, x())}, {CALL(silu, x())}, {CALL(sigmoid, x())}, {CALL(tanh, x())},
            {CALL(hardswish, x())}, {CALL(hardsigmoid, x())}, {CALL(softplus, x())}}},
        {"Gated", {{CALL(swiglu, x())}, {CALL(geglu, x())}, {CALL(reglu, x())}, {CALL(clamped_swiglu, x(), x())}}},
        {"Reductions", {
            {CALL(sum, x())}, {CALL(prod, x())}, {CALL(mean, x())}, {CALL(variance, x())}, {CALL(max, x())},
            {CALL(min, x())}, {CALL(argmax, x())}, {CALL(argmin, x())}, {CALL(cumsum, x())},
            {CALL(count_equal, x(), x())}}},
        {"Norms", {
            {CALL(layer_norm, x())}, {CALL(rms_norm, x())}, {CALL(group_norm, x(), 2)}, {CALL(l2_norm, x())},
            {CALL(batch_norm, x(), x.floats({256}), x.floats({256}))}, {CALL(instance_norm, x(signal))}}},
        {"Probability", {
            {CALL(softmax, x())}, {CALL(log_softmax, x())}, {CALL(cross_entropy, x(), x.ids())},
            {CALL(sample_logits, x(), x.floats({4}))}}},
        {"Products", {
            {CALL(mul_mat, x.floats(), x()), "w"},
            {CALL(mul_mat_id, x.floats(), x({3, 8, 256}), x.ids({4, 2})), "w"},
            {CALL(add_id, x(), x.floats(), x.ids({4}))}, {CALL(out_prod, x(), x.floats())},
            {CALL(solve_triangular, x({256, 256}), x({256, 256}))}}},
        {"Attention", {{CALL(attention, x.floats(signal), x(signal), x(signal)), "k and v"}}},
        {"Position", {
            {CALL(rope, x(signal), x.ids({1}))}, {CALL(alibi, x(signal))}, {CALL(timestep_embedding, x({4}), 8)},
            {CALL(get_rel_pos, x({3, 256}))},
            {CALL(add_rel_pos, x({4, 256}), x.floats({2, 2, 16}), x.floats({2, 2, 16}))}}},
        {"Views", {
            {CALL(reshape, x(), {-1})}, {CALL(slice, x(), 0, 1, 2)}, {CALL(permute, x(signal), {1, 0, 2})},
            {CALL(transpose, x(signal), 0, 1)}, {CALL(stop_gradient, x())}}},
        {"Copies", {
            {CALL(contiguous, x())}, {CALL(cast, x(), f16)}, {CALL(repeat, x(), {2, 1})},
            {CALL(concat, {x(), x()}, 0)}, {CALL(pad, x(), {{1, 1}})}, {CALL(roll, x(), {1}, {0})},
            {CALL(flip, x(), {0})},
            {CALL(window_partition, x(image), 3)}, {CALL(window_unpartition, x({4, 3, 3, 256}), 4, 4)}}},
        {"Construction", {
            {CALL(arange, x.graph, 0, 100, {.type = x.type}), "result"},
            {CALL(full, x.graph, x.type, {256}, 1), "result"},
            {CALL(diag, x())}, {CALL(diag_mask, x(), {.value = 0})}, {CALL(tril, x())}, {CALL(triu, x())}}},
        {"Random", {
            {"random_uniform", [](Probe& x) { x.expect(random_uniform(x.graph, {256})); }, "result"},
            {"random_normal", [](Probe& x) { x.expect(random_normal(x.graph, {256})); }, "result"}}},
        {"Indexing", {
            {CALL(get_rows, x(), x.ids())}, {CALL(gather, x(), 1, x.ids({4, 2}))},
            {CALL(set_rows, x(), x.ids(), is_integer(x.type) ? x() : x.floats())},
            {CALL(set_slice, x(), 0, 0, x())}, {CALL(add_slice, x(), 0, 0, x())}, {CALL(argsort, x())},
            {CALL(top_k, x(), 2)}, {CALL(scatter, x(), 1, x.ids({4, 2}), x())}}},
        {"Images and signals", {
            {CALL(im2col, x(image), 3)}, {CALL(conv_1d, x(signal), x({4, 4, 256}))},
            {CALL(conv_2d, x(image), x(image))}, {CALL(conv_transpose_1d, x(signal), x({4, 4, 256}))},
            {CALL(conv_transpose_2d, x(image), x({4, 4, 1, 256}))}, {CALL(pool_1d, x(signal), Pooling::max, 2)},
            {CALL(pool_2d, x(image), Pooling::max, 2)}, {CALL(upscale, x(image), 8, 512)},
            {CALL(conv_3d, x({1, 4, 2, 4, 256}), x({1, 4, 2, 4, 256}))},
            {CALL(grid_sample, x(image), x.floats({1, 3, 3, 2}))}, {CALL(stft, x(), 16)}}},
        {"Recurrent", {
            {CALL(lstm, x(signal), x({1024, 256}), x({1024, 256}))},
            {CALL(gru, x(signal), x({768, 256}), x({768, 256}))},
            {CALL(ssm_conv, x(signal), x.floats({256, 4}), x.floats({1, 256, 3}))},
            {CALL(ssm_scan, x(heads), x.floats({1, 2, 4}), x.floats({4, 1}), x(heads), x(heads), x.floats(matrices))},
            {CALL(rwkv_wkv6, x(heads), x(heads), x(heads), x(heads), x(), x.floats(matrices))},
            {CALL(rwkv_wkv7, x(heads), x(heads), x(heads), x(heads), x(heads), x(heads), x.floats(matrices))},
            {CALL(gated_linear_attention, x(heads), x(heads), x(heads), x(heads), x.floats(matrices))},
            {CALL(gated_delta_net, x(heads), x(heads), x(heads), x.floats({1, 2, 4}), x.floats({1, 2, 4}),
                  x.floats(matrices))}}},
    };
}
// clang-format on
#undef CALL

/// Whether the example has an operand and a result of floats, and all its ops have gradients or take no operand.
bool is_differentiable(const detail::GraphData& graph) {
    const auto passes = [](const detail::Node& node) { return node.op->gradient || node.inputs.empty(); };
    if (std::ranges::count(graph.values, detail::ValueData::Origin::input, &detail::ValueData::origin) == 0)
        return false;
    const detail::Node& last = graph.nodes.back();
    return last.op->gradient && is_float(graph.values[last.outputs.back()].type.type) &&
           std::ranges::all_of(graph.nodes, passes);
}

void try_types(const OpExample& example, CatalogueEntry& entry) {
    for (const Type type : all_types()) {
        Probe probe{type};
        try {
            example.call(probe);
        } catch (const GraphError&) {
            continue;
        }
        entry.types.emplace_back(name_of(type));
        if (type != f32) continue;
        entry.has_gradient = is_differentiable(detail::data_of(probe.graph));
        if (entry.kind != "composite") continue;
        for (const detail::Node& node : detail::data_of(probe.graph).nodes)
            if (!node.op->traits->internal && std::ranges::count(entry.parts, node.op->name) == 0)
                entry.parts.push_back(node.op->name);
    }
}

std::map<std::string, CatalogueEntry, std::less<>> registered_ops(const OpRegistry& registry) {
    std::map<std::string, CatalogueEntry, std::less<>> ops;
    for (const char* name : detail::composite_ops) ops[name] = {"Other", name, "composite"};
    for (const OpDefinition* op : detail::definitions_of(registry)) {
        if (op->traits->internal) continue;
        CatalogueEntry& entry = ops[op->name] = {"Other", op->name, op->traits->view ? "view" : "kernel"};
        for (const Variant& variant : op->variants) entry.variants.push_back(variant.full_name());
    }
    return ops;
}

}  // namespace

std::vector<CatalogueEntry> catalogue_of_ops() {
    auto registered = registered_ops(OpRegistry::standard());
    std::vector<CatalogueEntry> catalogue;
    for (const OpCategory& category : op_categories())
        for (const OpExample& example : category.ops) {
            const auto found = registered.find(example.name);
            if (found == registered.end()) continue;
            CatalogueEntry& entry = catalogue.emplace_back(registered.extract(found).mapped());
            entry.category = category.name;
            entry.operand = example.operand;
            try_types(example, entry);
        }
    for (const auto& [name, entry] : registered) catalogue.push_back(entry);
    return catalogue;
}

}  // namespace quern::info
