#include "ops/src/defs/attention/attention.hpp"

#include <algorithm>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern {

using namespace detail;

AttentionShape::AttentionShape(const AttentionAttributes& form, const AttentionInputs<Operand>& in)
    : AttentionAttributes(form),
      q(*in.q),
      k(*in.k),
      v(*in.v),
      extras(in),
      batches(from_end(q.shape, 4)),
      queries(from_end(q.shape, 3)),
      keys(slots_of(form, in)),
      heads(from_end(q.shape, 2).value()),
      key_heads(from_end(k.shape, 2).value()),
      key_width(k.shape.back().value()),
      value_width(v.shape.back().value()) {}

AttentionShape::AttentionShape(const Call& call)
    : AttentionShape(call.attributes.as<AttentionAttributes>(),
                     named_inputs<AttentionInputs>(call.attributes.as<AttentionAttributes>(), call.inputs)) {}

Size AttentionShape::keys_in_reach(const Size& tile_queries) const {
    return window == 0 ? keys : min(keys, std::int64_t{causal ? 1 : 2} * (window - 1) + tile_queries);
}

std::string detail::length_fault(const AttentionAttributes& form, const std::string& keys) {
    return "the length {} does not fit the keys of " + keys +
           (form.ring ? "; a ring may go round only if it has room for window + queries - 1 keys" : "");
}

std::string detail::page_fault(const AttentionAttributes& form, const std::string& keys) {
    return fmt::format("the page {{}} is outside the pool {}, whose pages have {} rows", keys, form.page_size);
}

namespace {

void infer_operands(const AttentionInputs<TensorType>& in) {
    const TensorType &q = *in.q, &k = *in.k, &v = *in.v;
    expect_float("q", q);
    const auto demand = [&](bool holds, std::string_view rule) {
        if (!holds) fail<GraphError>("q is {}, k is {} and v is {}; {}", q, k, v, rule);
    };
    const bool is_paged = in.pages != nullptr;
    demand((q.rank() == 3 || q.rank() == 4) && k.rank() == (is_paged ? 3 : q.rank()) && v.rank() == k.rank(),
           is_paged ? "q must be [tokens, heads, width], perhaps with a batch axis, and pools [rows, heads, width]"
                    : "all must be [tokens, heads, width], or all [batch, tokens, heads, width]");
    for (const Type type : {k.type, v.type})
        demand(is_float(type) || block_size(type) == 32, "k and v must be floats or blocks of 32");
    const auto fixed = [](const Size& size) { return size.is_constant() && size.value() > 0; };
    for (const auto& x : {q, k, v})
        demand(fixed(from_end(x.shape, 1)) && fixed(from_end(x.shape, 2)),
               "heads and widths must be fixed and positive");
    demand(from_end(k.shape, 4) == from_end(q.shape, 4) || from_end(k.shape, 4) == 1, "their batch axes must match");
    demand(std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()), "k and v may differ only in width");
    demand(q.shape.back() == k.shape.back(), "q and k must have the same width");
    demand(from_end(q.shape, 2).is_multiple_of(from_end(k.shape, 2).value()), "q's heads must be a multiple of k's");
}

void infer_places(Inference& call, const AttentionAttributes& form, const AttentionInputs<TensorType>& in) {
    if (form.ring && (!form.has_lengths || form.window == 0)) throw GraphError("a ring needs a window and lengths");
    if (in.pages == nullptr) return;
    if (form.page_size < 0) fail<GraphError>("a page cannot have {} rows", form.page_size);
    const TensorType &q = *in.q, &pages = *in.pages;
    if (pages.type != i32 || pages.rank() != q.rank() - 2 || from_end(pages.shape, 2) != from_end(q.shape, 4))
        fail<GraphError>("q is {}, so the pages must be i32[{}n], not {}", q,
                         q.rank() == 4 ? q.shape[0].to_string() + ", " : "", pages);
    if (pages.shape.back().max() > most_positions / form.page_size)
        fail<GraphError>("the pages {} of {} rows hold more than {} keys", pages, form.page_size, most_positions);
    call.require(form.page_size, in.k->shape[0], "the pool is smaller than a page");
}

void infer_scoring(const AttentionAttributes& form, const AttentionInputs<TensorType>& in) {
    const TensorType& q = *in.q;
    const auto expect_vector = [&](std::string_view role, const TensorType* x, Type type, const Size& count) {
        if (const TensorType expected{type, {count}};
            x != nullptr && (x->shape != expected.shape || (is_float(type) ? !is_float(x->type) : x->type != type)))
            fail<GraphError>("q is {}, so the {} must be {}, not {}", q, role, expected, *x);
    };
    if (in.mask != nullptr) {
        Shape scores = q.shape;
        std::swap(scores[q.rank() - 3], scores[q.rank() - 2]);
        scores.back() = slots_of(form, in);
        expect_float("the mask", *in.mask);
        expect_broadcast("the mask", *in.mask, scores);
    }
    expect_vector("lengths", in.lengths, i32, from_end(q.shape, 4));
    expect_vector("slopes", in.slopes, f32, from_end(q.shape, 2));
    expect_vector("sinks", in.sinks, f32, from_end(q.shape, 2));
    if (form.window < 0 || form.window > most_positions) fail<GraphError>("the window cannot be {}", form.window);
    if (!std::isfinite(form.soft_cap) || form.soft_cap < 0)
        fail<GraphError>("the soft cap cannot be {}", form.soft_cap);
}

std::vector<TensorType> infer(Inference& call) {
    const auto form = call.attributes.as<AttentionAttributes>();
    const auto in = expect_named_inputs<AttentionInputs>(form, call);
    infer_operands(in);
    infer_places(call, form, in);
    infer_scoring(form, in);
    TensorType y{f32, in.q->shape};
    y.shape.back() = in.v->shape.back();
    return {y};
}

Size attention_flops(const Call& call) {
    const AttentionShape a(call);
    // Under a causal mask, this many queries are too early to see all the keys that the last one does.
    const Size reach = a.keys_in_reach(), lacking = reach - (a.keys - a.queries + 1);
    const Size early = a.causal ? lacking - min(lacking, 0) : 0;
    return a.batches * (2 * a.queries * reach - early * (early + 1)) * a.heads * (a.key_width + a.value_width);
}

Size attention_bytes_read(const Call& call, std::size_t input, const Size& all) {
    if (input != 1 && input != 2) return all;
    const AttentionShape a(call);
    const Operand& x = call.inputs[input];
    return size_in_bytes(x.type, a.batches * a.keys_in_reach(a.queries) * a.key_heads * x.shape.back());
}

}  // namespace

void detail::add_attention(OpRegistry& registry) {
    registry.add({
        .name = "attention",
        .infer = infer,
        .reference = reference_attention,
        .flops = attention_flops,
        .gradient = attention_gradient,
        .traits = OpTraits{.tokens = [](const std::vector<TensorType>& inputs) { return from_end(inputs[0].shape, 3); },
                           .bytes_read = attention_bytes_read},
    });
    registry.add(define_attention_gradient());
    registry.add(define_attention_step());
    registry.add(define_turned_attention(registry["attention"]));
}

Value attention(const Value& q, const Value& k, const Value& v, const AttentionOptions& options, Location where) {
    if (options.window && *options.window < 1)
        reject(where, "attention", "a window of {} holds no key", *options.window);
    if (!std::isfinite(options.max_bias) || options.max_bias < 0)
        reject(where, "attention", "max_bias cannot be {}", options.max_bias);
    const auto& table = options.page_table;
    if (table && table->page_size < 1) reject(where, "attention", "a page cannot have {} rows", table->page_size);
    const auto size = [&](int axis) { return q.shape()[axis_of("attention", q, axis, where)].max(); };
    const AttentionAttributes form{.scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(size(-1)))),
                                   .window = std::min(options.window.value_or(0), most_positions),
                                   .soft_cap = options.soft_cap,
                                   .has_slopes = options.max_bias > 0,
                                   .has_sinks = options.sinks.has_value(),
                                   .causal = options.causal,
                                   .masked = options.mask.has_value(),
                                   .has_lengths = options.lengths.has_value(),
                                   .ring = options.ring,
                                   .page_size = table ? table->page_size : 0};

    std::vector inputs{q, k, v};
    if (options.mask) inputs.push_back(*options.mask);
    if (options.lengths) inputs.push_back(*options.lengths);
    if (table) inputs.push_back(table->pages);
    if (form.has_slopes) inputs.push_back(q.builder().constant(alibi_slopes(size(-2), options.max_bias)));
    if (options.sinks) inputs.push_back(*options.sinks);
    Attributes attributes = Attributes::from(form);
    // A graph file names only what it uses, so that a reader that lacks rings and pages opens the others.
    if (form.in_order()) attributes.entries.erase("ring"), attributes.entries.erase("page_size");
    return apply("attention", inputs, attributes, where);
}

}  // namespace quern
