#include "ops/src/defs/attention/attention.hpp"

#include <algorithm>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/attention/backward.hpp"
#include "ops/src/defs/indexing/indexing.hpp"
#include "ops/src/defs/rows/softmax.hpp"

namespace quern {
namespace detail {
namespace {

/// Kernels add a window to a position in 32 bits.
constexpr int widest_window = 1 << 30;

/// Defines K_QUANTIZED or V_QUANTIZED, and with that prefix, what the format's decoder needs.
void define_decoder(Launch& launch, const std::string& prefix, const Operand& x) {
    if (!is_quantized(x.type)) return;
    Launch decoder;
    define_matrix(decoder, x);
    decoder.define("LANES", 1).define("QUANTIZED", 1);
    for (const auto& [macro, value] : decoder.defines) launch.define(prefix + macro, value);
}

}  // namespace

void Scoring::pass_scoring(Launch& launch, const Call& call) const {
    launch.pass_float("scale", scale);
    if (window != 0) launch.define("WINDOWED", 1).pass("window", window);
    if (soft_cap != 0) launch.define("SOFT_CAPPED", 1).pass_float("soft_cap", soft_cap);
    if (has_slopes) pass_tensor(launch, "slopes", call.inputs[call.inputs.size() - head_vectors()]);
    if (has_sinks) pass_tensor(launch, "sinks", call.inputs.back());
}

Attention::Attention(const Call& call)
    : AttentionAttributes(call.attributes.as<AttentionAttributes>()),
      q(call.inputs[0]),
      k(call.inputs[1]),
      v(call.inputs[2]),
      batches(from_end(q.shape, 4)),
      queries(from_end(q.shape, 3)),
      keys(from_end(k.shape, 3)),
      heads(from_end(q.shape, 2).value()),
      key_heads(from_end(k.shape, 2).value()),
      key_width(k.shape.back().value()),
      value_width(v.shape.back().value()) {}

Size Attention::keys_in_reach(const Size& tile_queries) const {
    return window == 0 ? keys : min(keys, std::int64_t{causal ? 1 : 2} * (window - 1) + tile_queries);
}

void Attention::pass_options(Launch& launch, const Call& call, Workspace& workspace) const {
    launch.define("HEADS", heads)
        .define("KEY_HEADS", key_heads)
        .define("KEY_WIDTH", key_width)
        .define("VALUE_WIDTH", value_width);
    launch.define("CAUSAL", causal).pass("queries", queries).pass("keys", keys);
    pass_scoring(launch, call);
    if (masked) {
        const Operand mask = broadcast_to(call.inputs[3], {batches, heads, queries, keys});
        pass_rows(launch, "mask", mask);
        launch.define("MASK_STEP", mask.strides.back() != 0);
    }
    if (has_lengths) {
        pass_tensor(launch, "lengths", call.inputs[lengths_input()]);
        workspace.guard(launch, "the length {} does not fit the keys of " + k.to_string());
    }
}

void Attention::pass_operands(Launch& launch, const Call& call, Workspace& workspace) const {
    pass_options(launch.pass("y", call.outputs[0].address), call, workspace);
    for (const auto& [name, x] : {std::pair<std::string, const Operand&>{"q", q}, {"k", k}, {"v", v}}) {
        pass_tensor(launch, name, x);
        launch.pass(name + "_batch", from_end(x.strides, 4))
            .pass(name + "_token", from_end(x.strides, 3))
            .pass(name + "_head", from_end(x.strides, 2));
    }
    define_decoder(launch, "K_", k), define_decoder(launch, "V_", v);
}

std::vector<Launch> Attention::split_keys(Launch launch, const Call& call, Workspace& workspace,
                                          std::int64_t wanted_groups, std::int64_t least_keys) const {
    return share_keys(std::move(launch), call, workspace, keys_in_reach(), wanted_groups, least_keys);
}

std::vector<Launch> share_keys(Launch launch, const Call& call, Workspace& workspace, const Size& reach,
                               std::int64_t wanted_groups, std::int64_t least_keys) {
    const std::int64_t most_splits =
        std::min<std::int64_t>(64, wanted_groups / std::max<std::int64_t>(1, launch.groups.max()));
    const bool split = most_splits > 1 && reach.max() > 2 * least_keys;
    const Size splits = split ? min(reach / least_keys + 1, most_splits) : 1;
    launch.define("SPLIT", split).pass("splits", splits).groups = launch.groups * splits;
    if (!split) return {launch};

    const Operand& y = call.outputs.back();
    const Size results = rows_of(y.shape);
    const std::int64_t value_width = y.shape.back().value();
    const Address parts = workspace.scratch(results.max() * most_splits * (value_width + 2) * 4);
    Launch merge = spread(call.device, "generic/attention/merge_splits.cl", "merge_splits", results * value_width);
    merge.define("VALUE_WIDTH", value_width).pass("parts", parts).pass("splits", splits).pass("y", y.address);
    return {launch.pass("y", parts), as_stage(merge, call.device)};
}

AttentionStep::AttentionStep(const Call& call)
    : AttentionStepAttributes(call.attributes.as<AttentionStepAttributes>()),
      cache(call.inputs[key_cache]),
      heads(call.inputs[q].shape[1].value()),
      key_heads(cache.shape[1].value()),
      width(cache.shape[2].value()) {}

void AttentionStep::pass_operands(Launch& launch, const Call& call, Workspace& workspace) const {
    launch.define("HEADS", heads).define("KEY_HEADS", key_heads).define("WIDTH", width).define("TURNED", turned);
    launch.pass("y", call.outputs[2].address).pass("keys", keys);
    pass_scoring(launch, call);
    for (const auto& [name, input] :
         {std::pair{"key_cache", key_cache}, {"value_cache", value_cache}, {"q", q}, {"k", k}, {"v", v}})
        pass_tensor(launch, name, call.inputs[input]);
    pass_indices(launch, workspace, call.inputs[index], cache);
    if (turned) pass_rotation(launch, rope, call.inputs[position], call.inputs[frequencies]);
    if (!normed) return;
    pass_tensor(launch.pass_float("eps", eps), "q_gain", call.inputs[q_gain]);
    pass_tensor(launch, "k_gain", call.inputs[k_gain]);
}

namespace {

void infer_options(const Inference& call, const AttentionAttributes& form) {
    const TensorType& q = call.inputs[0];
    const auto expect_vector = [&](std::string_view role, const TensorType& x, Type type, const Size& count) {
        if (const TensorType expected{type, {count}};
            x.shape != expected.shape || (is_float(type) ? !is_float(x.type) : x.type != type))
            fail<GraphError>("q is {}, so the {} must be {}, not {}", q.to_string(), role, expected.to_string(),
                             x.to_string());
    };
    if (form.has_lengths) expect_vector("lengths", call.inputs[form.lengths_input()], i32, from_end(q.shape, 4));
    if (form.has_slopes)
        expect_vector("slopes", call.inputs[call.inputs.size() - form.head_vectors()], f32, from_end(q.shape, 2));
    if (form.has_sinks) expect_vector("sinks", call.inputs.back(), f32, from_end(q.shape, 2));
    if (form.window < 0 || form.window > widest_window) fail<GraphError>("the window cannot be {}", form.window);
    if (!std::isfinite(form.soft_cap) || form.soft_cap < 0)
        fail<GraphError>("the soft cap cannot be {}", form.soft_cap);
}

std::vector<TensorType> infer(Inference& call) {
    const auto form = call.attributes.as<AttentionAttributes>();
    expect_inputs(call, form.lengths_input() + (form.has_lengths ? 1 : 0) + form.head_vectors());
    const TensorType &q = call.inputs[0], &k = call.inputs[1], &v = call.inputs[2];
    expect_float("q", q);
    const auto demand = [&](bool holds, std::string_view rule) {
        if (!holds)
            fail<GraphError>("q is {}, k is {} and v is {}; {}", q.to_string(), k.to_string(), v.to_string(), rule);
    };
    demand((q.rank() == 3 || q.rank() == 4) && k.rank() == q.rank() && v.rank() == q.rank(),
           "all must be [tokens, heads, width], or all [batch, tokens, heads, width]");
    for (const Type type : {k.type, v.type})
        demand(is_float(type) || block_size(type) == 32, "k and v must be floats or blocks of 32");
    const auto fixed = [](const Size& size) { return size.is_constant() && size.value() > 0; };
    for (const auto& x : {q, k, v})
        demand(fixed(from_end(x.shape, 1)) && fixed(from_end(x.shape, 2)),
               "heads and widths must be fixed and positive");
    demand(from_end(q.shape, 4) == from_end(k.shape, 4), "their batch axes must match");
    demand(std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()), "k and v may differ only in width");
    demand(q.shape.back() == k.shape.back(), "q and k must have the same width");
    demand(from_end(q.shape, 2).is_multiple_of(from_end(k.shape, 2).value()), "q's heads must be a multiple of k's");
    TensorType y{f32, q.shape};
    if (form.masked) {
        Shape scores = q.shape;
        std::swap(scores[q.rank() - 3], scores[q.rank() - 2]);
        scores.back() = from_end(k.shape, 3);
        expect_float("the mask", call.inputs[3]);
        expect_broadcast("the mask", call.inputs[3], scores);
    }
    infer_options(call, form);
    y.shape.back() = v.shape.back();
    return {y};
}

Size attention_flops(const Call& call) {
    const Attention a(call);
    // Under a causal mask, this many queries are too early to see all the keys that the last one does.
    const Size reach = a.keys_in_reach(), lacking = reach - (a.keys - a.queries + 1);
    const Size early = a.causal ? lacking - min(lacking, 0) : 0;
    return a.batches * (2 * a.queries * reach - early * (early + 1)) * a.heads * (a.key_width + a.value_width);
}

Size attention_bytes_read(const Call& call, std::size_t input, const Size& all) {
    if (input != 1 && input != 2) return all;
    const Attention a(call);
    const Operand& x = call.inputs[input];
    return size_in_bytes(x.type, a.batches * a.keys_in_reach(a.queries) * a.key_heads * x.shape.back());
}

std::vector<Variant> joined(std::initializer_list<std::vector<Variant>> families) {
    std::vector<Variant> variants;
    for (const auto& family : families) variants.insert(variants.end(), family.begin(), family.end());
    return variants;
}

}  // namespace

void add_attention(OpRegistry& registry) {
    registry.add({
        .name = "attention",
        .infer = infer,
        .reference = reference_attention,
        .variants = joined({cpu_attention(), nvidia_attention(), sub_group_attention(), generic_attention()}),
        .tokens = [](const std::vector<TensorType>& inputs) { return from_end(inputs[0].shape, 3); },
        .flops = attention_flops,
        .bytes_read = attention_bytes_read,
        .gradient = attention_gradient,
    });
    registry.add(define_attention_gradient());
    registry.add({
        .name = "attention_step",
        .infer =
            [](Inference& call) {
                const auto step = call.attributes.as<AttentionStepAttributes>();
                expect_inputs(call, (step.normed ? 10 : step.turned ? 8 : 6) + step.head_vectors());
                call.require(step.keys, call.inputs[0].shape[0], "there are more keys than the cache has rows");
                return std::vector{call.inputs[0], call.inputs[1],
                                   TensorType{f32, call.inputs[AttentionStepAttributes::q].shape}};
            },
        .reference = reference_attention_step,
        .variants = joined({cpu_attention_steps(), nvidia_attention_steps(), sub_group_attention_steps()}),
        .access = [](const Attributes&, std::size_t) { return Access::dense; },
        .updated_inputs = 2,
        .flops =
            [](const Call& call) {
                const AttentionStep step(call);
                return step.keys_in_reach() * step.heads * step.width * 4;
            },
        .internal = true,
    });
}

}  // namespace detail

Value attention(const Value& q, const Value& k, const Value& v, const AttentionOptions& options, Location where) {
    if (options.window && *options.window < 1)
        detail::reject("attention", fmt::format("a window of {} holds no key", *options.window), where);
    if (!std::isfinite(options.max_bias) || options.max_bias < 0)
        detail::reject("attention", fmt::format("max_bias cannot be {}", options.max_bias), where);
    const auto size = [&](int axis) { return q.shape()[detail::axis_of("attention", q, axis, where)].max(); };
    const detail::AttentionAttributes attributes{{options.scale.value_or(1 / std::sqrt(static_cast<float>(size(-1)))),
                                                  std::min(options.window.value_or(0), detail::widest_window),
                                                  options.soft_cap, options.max_bias > 0, options.sinks.has_value()},
                                                 options.causal,
                                                 options.mask.has_value(),
                                                 options.lengths.has_value()};

    std::vector inputs{q, k, v};
    if (options.mask) inputs.push_back(*options.mask);
    if (options.lengths) inputs.push_back(*options.lengths);
    if (attributes.has_slopes) inputs.push_back(q.builder().constant(detail::alibi_slopes(size(-2), options.max_bias)));
    if (options.sinks) inputs.push_back(*options.sinks);
    return detail::apply("attention", inputs, Attributes::from(attributes), where);
}

}  // namespace quern
