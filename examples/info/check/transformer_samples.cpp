#include "info/check/samples.hpp"
#include "quern/ops.hpp"

namespace quern::info {

using namespace detail;

namespace {

/// One in each range of tokens that a plan can have.
constexpr std::int64_t sample_token_counts[] = {1, 5, 20, 70, 150};
/// Large enough for the kernels that pass over small weights, and no whole number of tiles.
constexpr std::int64_t sample_weight_rows = 520, sample_columns = 1024;

Value sample_product(Trial& t, const Value& x, Type type) {
    return mul_mat(x, t.weight(type, {sample_weight_rows, sample_columns}));
}

/// The fused products of a transformer layer: siblings after a norm, a gate, and a residual.
void add_fused_product_samples(SampleWriter& add, std::int64_t tokens) {
    const auto normed = [=](Trial& t) {
        const Value x = rms_norm(t.input(f32, {tokens, sample_columns}));
        return x * t.input(f32, {sample_columns});
    };
    add("mul_mat", [=](Trial& t) {
        const Value x = normed(t);
        return std::vector{sample_product(t, x, q4_0), sample_product(t, x, q4_0), sample_product(t, x, q4_0)};
    });
    add("mul_mat", [=](Trial& t) {
        const Value x = normed(t), gate = sample_product(t, x, q4_0);
        return swiglu(gate, sample_product(t, x, q4_0));
    });
    add("mul_mat", [=](Trial& t) {
        const Value y = sample_product(t, t.input(f32, {tokens, sample_columns}), q4_0);
        return y + t.input(f32, y.shape());
    });
}

/// As in Gemma, where a branch has a norm of its own before it joins the residual.
std::vector<Value> product_of_residual(Trial& t) {
    const auto normed = [&](const Value& x) { return rms_norm(x) * t.input(f32, {sample_columns}); };
    const Value branch = normed(t.input(f32, {1, sample_columns})), sum = branch + t.input(f32, branch.shape());
    return {sample_product(t, normed(sum), q4_0), sum};
}

/// Two of four experts for each token.
void add_expert_samples(SampleWriter& add, Type type, std::int64_t tokens) {
    add("mul_mat_id", [=](Trial& t) {
        const Value x = t.input(f32, {tokens, 512}), w = t.weight(type, {4, 160, 512});
        return mul_mat_id(x, w, t.input(i32, {tokens, 2}, {0, 4}));
    });
}

/// A router, and three of nine experts with biases.
Value sample_mixture(Trial& t, std::int64_t tokens) {
    const Value x = t.input(f32, {tokens, 512});
    const auto [best, ids] = top_k(mul_mat(x, t.weight(f32, {9, 512})), 3);
    const Value inner = silu(mul_mat_id(x, t.weight(q4_0, {9, 160, 512}), ids));
    const Value results = add_id(mul_mat_id(inner, t.weight(q4_0, {9, 512, 160}), ids), t.weight(f32, {9, 512}), ids);
    return x + sum(results * reshape(softmax(best), {tokens, 3, 1}), {.axis = 1});
}

/// New keys and values go into caches, to whose first rows the new queries attend.
Value cached_attention(Trial& t, std::int64_t tokens, bool normed = false) {
    constexpr std::int64_t keys = 300, width = 64;
    const Value positions = t.input(i32, {tokens}, {0, keys});
    const auto fresh = [&](std::int64_t heads) { return t.input(f32, {tokens, heads, width}); };
    const auto cached = [&](const Value& x) {
        return slice(set_rows(t.state(f16, {keys + 20, 2, width}), positions, x), 0, 0, keys);
    };
    const auto turned = [&](const Value& x) {
        return rope(normed ? rms_norm(x) * t.input(f32, {width}) : x, positions);
    };
    const Value q = turned(fresh(6)), k = cached(turned(fresh(2))), v = cached(fresh(2));
    return attention(q, k, v, {.causal = true});
}

void add_product_samples(SampleWriter& add) {
    for (const Type type : all_types())
        for (const std::int64_t tokens : sample_token_counts) {
            // Formats share the skeletons, so one of them is enough for the sizes between.
            if (is_integer(type) || (type != q4_0 && tokens != 1 && tokens != 70)) continue;
            add("mul_mat", [=](Trial& t) { return sample_product(t, t.input(f32, {tokens, sample_columns}), type); });
        }
    for (const std::int64_t tokens : {1, 70}) {
        add_fused_product_samples(add, tokens);
        add("mul_mat", [=](Trial& t) {
            const Value x = t.input(f32, {tokens, 96});
            return mul_mat(x, t.weight(q4_0, {19, 96}));
        });
    }
    for (const Type type : {q4_0, q4_k, f16})
        for (const std::int64_t tokens : {1, 5, 70}) add_expert_samples(add, type, tokens);
    add("mul_mat_id", [](Trial& t) {
        const Value x = t.input(f32, {1, 512}), w = t.weight(q4_0, {3, sample_weight_rows, 512});
        return mul_mat_id(x, w, t.input(i32, {1, 2}, {0, 3}));
    });
    add("choose_experts", [](Trial& t) { return sample_mixture(t, 20); });
    for (const char* op : {"mul_mat", "mul_mat_id_and_choice", "mul_mat_id_and_sum"})
        add(op, [](Trial& t) { return sample_mixture(t, 1); });
    add("weighted_sum", [](Trial& t) {
        const Value x = t.input(f32, {5, 3, 72}), shares = reshape(softmax(t.input(f32, {5, 3})), {5, 3, 1});
        return t.input(f32, {5, 72}) + sum(x * shares, {.axis = 1});
    });
    add("residual_and_mul_mat", product_of_residual);
    add("mul_mat", [](Trial& t) { return out_prod(t.input(f32, {37, 70}), t.input(f32, {37, 133})); });
    add("mul_mat", [](Trial& t) {
        const Value x = t.input(f32, {4, 5, 37});
        return mul_mat(x, t.input(f16, {2, 19, 37}));
    });
}

void add_attention_samples(SampleWriter& add) {
    for (const std::int64_t width : {64, 128})
        for (const std::int64_t tokens : {1, 5, 70})
            add("attention", [=](Trial& t) {
                const Value q = t.input(f32, {tokens, 6, width});
                const Value k = t.input(f16, {300, 2, width}), v = t.input(f16, k.shape());
                return attention(q, k, v, {.causal = true});
            });
    add("attention", [](Trial& t) {
        const Value q = t.input(f32, {2, 7, 2, 24}), k = t.input(f32, {2, 19, 2, 24}), v = t.input(f32, {2, 19, 2, 40});
        return attention(q, k, v, {.mask = t.input(f16, {7, 19})});
    });
    add("attention", [](Trial& t) {
        const Value q = t.input(f32, {2, 3, 4, 64}), k = t.input(q8_0, {2, 90, 2, 64}), v = t.input(q4_0, k.shape());
        const Value sinks = t.input(f32, {4}), lengths = t.input(i32, {2}, {0, 80});
        return attention(
            q, k, v, {.causal = true, .window = 50, .max_bias = 8, .soft_cap = 3, .sinks = sinks, .lengths = lengths});
    });
    add("attention", [](Trial& t) {
        const Value q = t.input(f32, {2, 3, 4, 64}), k = t.input(f16, {160, 2, 64}), v = t.input(f16, k.shape());
        const Value lengths = t.input(i32, {2}, {100, 900}), pages = t.input(i32, {2, 4}, {0, 9});
        return attention(
            q, k, v, {.causal = true, .window = 50, .lengths = lengths, .ring = true, .page_table = PageTable{pages}});
    });
    add("attention", [](Trial& t) {
        const Value q = t.input(f32, {5, 1, 6, 64}), k = t.input(f16, {800, 2, 64}), v = t.input(f16, k.shape());
        const Value lengths = t.input(i32, {5}, {0, 320}), pages = t.input(i32, {5, 20}, {0, 49});
        return attention(q, k, v, {.causal = true, .lengths = lengths, .page_table = PageTable{pages}});
    });
    add("attention_step", [](Trial& t) {
        const Value positions = t.input(i32, {5}, {0, 300}), rows = t.input(i32, {5}, {0, 799});
        const auto cached = [&](const Value& x) { return set_rows(t.state(f16, {800, 2, 64}), rows, x); };
        const Value q = reshape(rope(t.input(f32, {5, 6, 64}), positions), {5, 1, 6, 64});
        const Value k = cached(rope(t.input(f32, {5, 2, 64}), positions)), v = cached(t.input(f32, {5, 2, 64}));
        const Value lengths = t.input(i32, {5}, {0, 320}), pages = t.input(i32, {5, 20}, {0, 49});
        return attention(q, k, v, {.lengths = lengths, .page_table = PageTable{pages}});
    });
    add("attention_step", [](Trial& t) { return cached_attention(t, 1); });
    add("attention_step", [](Trial& t) { return cached_attention(t, 1, true); });
    add("turned_attention", [](Trial& t) {
        const Value heads = rms_norm(t.input(f32, {1, 6, 256})), normed = heads * t.input(f32, {256});
        const Value q = rope(normed, t.input(i32, {1}, {0, 300})), k = t.input(f16, {300, 2, 256});
        return attention(q, k, t.input(f16, k.shape()));
    });

    for (const RopeStyle style : {RopeStyle::interleaved, RopeStyle::neox})
        add("rope", [=](Trial& t) {
            const Value x = t.input(f32, {5, 6, 64});
            return rope(x, t.input(i32, {5}, {0, 300}), {.style = style});
        });
    add("rope_store", [](Trial& t) {
        const Value positions = t.input(i32, {5}, {0, 9}), rows = rope(t.input(f32, {5, 2, 64}), positions);
        set_rows(t.state(f16, {9, 2, 64}), positions, rows);
        return std::vector<Value>{};
    });
    const auto normed_heads = [](Trial& t) { return rms_norm(t.input(f32, {5, 2, 64})) * t.weight(f32, {64}); };
    add("normed_rope", [=](Trial& t) { return rope(normed_heads(t), t.input(i32, {5}, {0, 300})); });
    add("normed_rope_store", [=](Trial& t) {
        const Value positions = t.input(i32, {5}, {0, 9}), rows = rope(normed_heads(t), positions);
        set_rows(t.state(f16, {9, 2, 64}), positions, rows);
        return std::vector<Value>{};
    });
}

}  // namespace

void add_transformer_samples(SampleWriter& add) {
    add_product_samples(add);
    add_attention_samples(add);
}

}  // namespace quern::info
