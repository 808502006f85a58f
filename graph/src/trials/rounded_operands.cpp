#include "graph/src/trials/rounded_operands.hpp"

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/policy.hpp"
#include "quern/ops/views.hpp"

namespace quern::detail {
namespace {

constexpr const char *rounding_writer = "trial.write_rounded", *rounding_reader = "trial.read_rounded",
                     *woven_reader = "trial.read_woven";

struct RoundedCopy {
    /// Of the result.
    Type type = f32;
    void fields(auto visit) { visit("type", type); }
};

std::vector<Launch> rounded_copy(const Call& call, Workspace& /*workspace*/) {
    const Operand &x = call.inputs[0], &y = call.outputs[0];
    const bool writes = y.type == f32;
    const Operand& stored = writes ? y : x;
    const Rounding form = stored.layout->rounding.value_or(Rounding{y.type});
    const bool has_halves = stored.layout->rounding.has_value();
    const auto at = [&](std::int64_t bytes) { return Address{stored.address.storage, stored.address.offset + bytes}; };

    const Size& columns = x.shape.back();
    const std::int64_t unit = form.woven ? Rounding::tile_columns : Rounding::block_columns;
    const Size padded_columns = ceil_div(columns, unit) * unit;
    Launch launch = spread(call.device, "lib/rounded_copy.cl", "rounded_copy", rows_of(x.shape) * padded_columns);
    launch.pass("padded_columns", padded_columns).pass("is_woven", form.woven);
    launch.pass("x", x.address).pass("y", y.address).pass("writes", writes).pass("columns", columns);
    launch.pass("halves", at(form.halves_at())).pass("bands", at(form.has_bands() ? form.bands_at() : 0));
    launch.pass("has_plain", !has_halves || form.plain_bytes > 0).pass("has_halves", has_halves);
    return {launch.pass("has_bands", form.has_bands()).pass("padded_rows", form.padded_rows())};
}

}  // namespace

void add_rounding_ops(OpRegistry& registry) {
    const auto add = [&](const char* name, const VariantTraits& traits) {
        const auto infer = [](Inference& call) {
            return std::vector<TensorType>{{call.attributes.as<RoundedCopy>().type, only_input(call).shape}};
        };
        const auto reference = [](const Attributes&, const HostArrays& x, HostArrays& y) { y[0].values = x[0].values; };
        registry.add({.name = name, .infer = infer, .reference = reference});
        add_variants(registry, {name}, {{.name = "rounded_copy", .dispatch = rounded_copy, .traits = traits}});
    };
    const auto columns = [](const Call& call) { return call.outputs[0].shape.back().value(); };
    const auto type = [](const Call& call, std::size_t) { return std::optional(call.outputs[0].type); };
    add(rounding_writer, {.rounded_columns = columns, .woven_columns = columns});
    add(rounding_reader, {.rounds_input = type});
    add(woven_reader, {.rounds_input = type, .takes_woven = true});
}

Value from_rounding_step(const Value& x) { return apply(rounding_writer, {x}); }

Value as_read_rounded(const Value& y, const Rounding& form, int axes) {
    Shape rows(y.shape().begin(), y.shape().end() - axes);
    rows.push_back(count_of(std::span(y.shape()).last(axes)));
    const Value read = apply(form.woven ? woven_reader : rounding_reader, {reshape(y, rows)}, RoundedCopy{form.type});
    return reshape(read, y.shape());
}

}  // namespace quern::detail
