#include "quern/op_registry.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"

namespace quern {

using namespace detail;

namespace {

/// An app's ops get the defaults that are hardest to misuse, and Quern's own those that are fastest.
std::shared_ptr<const OpDefinition> as_built_in(OpDefinition op) {
    if (!op.access) op.access = [](const Attributes&, std::size_t) { return Access::rows; };
    for (Variant& variant : op.variants) variant.built_in = true;
    return std::make_shared<OpDefinition>(std::move(op));
}

}  // namespace

std::string Variant::full_name() const { return fmt::format("{}/{}", name_of(family), name); }

const OpRegistry& OpRegistry::standard() {
    static const OpRegistry registry = [] {
        OpRegistry ops;
        add_attention(ops);
        add_construction(ops);
        add_convolutions(ops);
        add_copies(ops);
        add_cross_entropy(ops);
        add_elementwise(ops);
        add_im2col(ops);
        add_indexing(ops);
        add_norms(ops);
        add_optimizer_ops(ops);
        add_partitions(ops);
        add_pooling(ops);
        add_positions(ops);
        add_products(ops);
        add_rearranging(ops);
        add_reductions(ops);
        add_rope(ops);
        add_row_gradients(ops);
        add_scans(ops);
        add_scatter(ops);
        add_shifts(ops);
        add_slices(ops);
        add_softmax(ops);
        add_sorting(ops);
        add_ssm_conv(ops);
        add_superseded(ops);
        add_transposed_products(ops);
        add_upscale(ops);
        add_views(ops);
        add_weighted_sum(ops);
        for (auto& [name, op] : ops.ops_) op = as_built_in(*op);
        return ops;
    }();
    return registry;
}

void OpRegistry::add(OpDefinition op) {
    if (ops_.contains(op.name)) fail<ArgumentError>("there is already an op '{}'", op.name);
    if (!op.infer) fail<ArgumentError>("the op '{}' needs `infer`", op.name);
    if (!op.reference && op.variants.empty() && !op.view)
        fail<ArgumentError>("the op '{}' needs a `reference` or a variant", op.name);
    for (const auto& variant : op.variants)
        if (!variant.dispatch)
            fail<ArgumentError>("the variant {} of '{}' needs `dispatch`", variant.full_name(), op.name);
    const std::string name = op.name;
    ops_[name] = std::make_shared<OpDefinition>(std::move(op));
}

void OpRegistry::add_variant(std::string_view op, Variant variant) {
    if (!variant.dispatch) fail<ArgumentError>("the variant {} of '{}' needs `dispatch`", variant.full_name(), op);
    auto extended = std::make_shared<OpDefinition>((*this)[op]);
    extended->variants.insert(extended->variants.begin(), std::move(variant));
    ops_[extended->name] = extended;
}

const OpDefinition& OpRegistry::operator[](std::string_view name) const {
    const auto found = ops_.find(name);
    if (found == ops_.end()) fail<GraphError>("there is no op '{}'", name);
    return *found->second;
}

std::vector<const OpDefinition*> OpRegistry::definitions() const {
    std::vector<const OpDefinition*> all;
    all.reserve(ops_.size());
    for (const auto& entry : ops_) all.push_back(entry.second.get());
    return all;
}

}  // namespace quern
