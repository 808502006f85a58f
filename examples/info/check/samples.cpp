#include "info/check/samples.hpp"

#include "quern/error.hpp"
#include "quern/ops.hpp"

namespace quern::info {

using namespace detail;

namespace {

/// Several vectors long, and no whole number of groups.
Value sample_rows(Trial& t, Type type = f32) { return t.input(type, {5, 1168}); }
/// No whole number of vectors.
Value ragged_rows(Trial& t) { return t.input(f32, {3, 133}); }
Value sample_indices(Trial& t, const Shape& shape, double end) { return t.input(i32, shape, {0, end}); }

/// The op on as many f32 operands as it takes.
std::vector<Value> elementwise_sample(Trial& t, const OpDefinition& op) {
    constexpr std::size_t most_operands = 3;
    if (op.name == "scale") return {scale(sample_rows(t), 0.5F, {.bias = 2})};
    for (std::vector operands{sample_rows(t)};; operands.push_back(sample_rows(t))) {
        try {
            return t.graph.apply(op.name, operands);
        } catch (const GraphError&) {
            if (operands.size() == most_operands) throw;
        }
    }
}

void add_row_samples(SampleWriter& add) {
    const auto affine = [](Trial& t, const Value& x) {
        const Value scaled = x * t.input(f32, {x.size(-1)});
        return scaled + t.input(f32, {x.size(-1)});
    };
    add("rms_norm", [](Trial& t) { return rms_norm(ragged_rows(t)); });
    add("rms_norm", [=](Trial& t) { return affine(t, rms_norm(sample_rows(t))); });
    add("rms_norm", [](Trial& t) {
        const Value y = rms_norm(sample_rows(t));
        return y + sample_rows(t);
    });
    add("layer_norm", [](Trial& t) { return layer_norm(ragged_rows(t)); });
    add("layer_norm", [=](Trial& t) { return affine(t, layer_norm(sample_rows(t))); });
    add("softmax", [](Trial& t) { return softmax(ragged_rows(t)); });
    add("softmax", [](Trial& t) { return softmax(sample_rows(t), {.scale = 0.5F, .mask = sample_rows(t, f16)}); });
    add("softmax", [](Trial& t) { return softmax(t.input(f32, {2, 20011})); });
    add("rms_norm", [](Trial& t) { return rms_norm(t.input(f32, {2, 20011})); });
    add("rms_norm", [](Trial& t) { return rms_norm(t.input(f32, {300, 136})); });
    add("layer_norm", [](Trial& t) { return layer_norm(t.input(f32, {300, 136})); });
    for (const std::int64_t tokens : {50, 300})
        add("mul_mat_and_norm", [=](Trial& t) {
            const Value x = t.input(f32, {tokens, 136});
            return layer_norm(mul_mat(x, t.weight(f16, {136, 136})) + x);
        });
    add("layer_norm", [](Trial& t) { return layer_norm(t.input(f32, {2, 20011})); });
    add("l2_norm", [](Trial& t) { return l2_norm(t.input(f32, {2, 20011})); });
    add("l2_norm", [](Trial& t) { return l2_norm(sample_rows(t)); });

    add("log_softmax", [](Trial& t) { return log_softmax(ragged_rows(t)); });
    add("log_softmax", [](Trial& t) { return log_softmax(t.input(f32, {2, 20011})); });
    add("cross_entropy", [](Trial& t) {
        return cross_entropy(sample_rows(t), sample_indices(t, {5}, 1168), {.reduction = LossReduction::none});
    });
}

void add_reduction_samples(SampleWriter& add) {
    // One row that is long enough to be shared among groups, and an axis that is not the last.
    for (const auto& [shape, axis] : {std::pair{Shape{70001}, 0}, {Shape{3, 37, 20}, 1}}) {
        // A sum's relative error means nothing if it cancels.
        const auto x = [shape = shape](Trial& t) { return t.input(f32, shape, {-1, 2}); };
        const ReduceOptions along{.axis = axis};
        add("sum", [=](Trial& t) { return sum(x(t), along); });
        add("mean", [=](Trial& t) { return mean(x(t), along); });
        add("max", [=](Trial& t) { return max(x(t), along); });
        add("argmax", [=](Trial& t) { return argmax(x(t), along); });
        add("min", [=](Trial& t) { return min(x(t), along); });
        add("argmin", [=](Trial& t) { return argmin(x(t), along); });
        add("variance", [=](Trial& t) { return variance(x(t), {.axis = along.axis}); });
        add("cumsum", [=](Trial& t) { return cumsum(x(t), {.axis = along.axis}); });
    }
    add("prod", [](Trial& t) { return prod(t.input(f32, {3, 133}, {0.8, 1.2})); });
    add("argsort", [](Trial& t) { return argsort(t.input(f32, {2, 5000})); });
    add("sample_logits", [](Trial& t) {
        const Value logits = t.input(f32, {6, 1500}), draws = t.input(f32, {6}, {0, 1});
        return sample_logits(logits, draws, {.temperature = 0.2, .top_k = 90, .top_p = 0.9, .min_p = 0.01});
    });
    add("top_k", [](Trial& t) {
        const auto [values, indices] = top_k(t.input(f32, {2, 5000}), 40);
        return std::vector{values, indices};
    });
}

void add_elementwise_samples(SampleWriter& add) {
    add("map", [](Trial& t) { return silu(gelu(ragged_rows(t))); });
    add("map", [](Trial& t) {
        const Value wrapped = t.input(i8, {3, 133}, {-99, 99}) * t.input(i8, {3, 1}, {-99, 99});
        return cast(wrapped, f16) * t.input(f16, {133}) + t.input(bf16, {3, 133});
    });
    // Random floats are never equal, and never zero.
    for (const char* op : {"equal", "not_equal", "less_equal", "greater_equal", "logical_and", "logical_or"})
        add(op,
            [=](Trial& t) { return t.graph.apply(op, {sample_indices(t, {133}, 3), sample_indices(t, {133}, 5)}); });
    add("logical_not", [](Trial& t) { return logical_not(sample_indices(t, {133}, 3)); });
    for (const char* op : {"floor_divide", "remainder"})
        for (const Type type : {f32, i32})
            add(op, [=](Trial& t) {
                return t.graph.apply(op, {t.input(type, {133}, {-90, 90}), t.input(type, {133}, {-5, 5})});
            });
    add("where", [](Trial& t) { return where(sample_indices(t, {133}, 3), ragged_rows(t), ragged_rows(t)); });
}

void add_construction_samples(SampleWriter& add) {
    add("arange", [](Trial& t) { return arange(t.graph, -3.0, 130.0, {.step = 0.25}); });
    add("full", [](Trial& t) { return full(t.graph, f16, {3, 133}, 1.5); });
    add("diag", [](Trial& t) { return diag(t.input(f32, {2, 37})); });
    add("diag_mask", [](Trial& t) { return diag_mask(ragged_rows(t), {.past = 70}); });
    add("tril", [](Trial& t) { return tril(sample_rows(t), {.diagonal = 70}); });
    add("triu", [](Trial& t) { return triu(ragged_rows(t), {.diagonal = -1}); });
    add("random_uniform", [](Trial& t) {
        return random_uniform(t.graph, {3, 133}, {.seed = 7, .counter = sample_indices(t, {}, 9), .low = -1});
    });
    add("random_normal", [](Trial& t) {
        return random_normal(t.graph, {3, 133}, {.seed = ~0ULL, .counter = sample_indices(t, {}, 9)});
    });
}

void add_copy_samples(SampleWriter& add) {
    add("contiguous", [](Trial& t) { return transpose(ragged_rows(t)); });
    add("contiguous", [](Trial& t) { return transpose(t.input(f32, {70, 133})); });
    add("repeat", [](Trial& t) { return repeat(ragged_rows(t), {2, 3}); });
    add("concat", [](Trial& t) { return concat({ragged_rows(t), ragged_rows(t)}, 1); });
    add("pad", [](Trial& t) { return pad(ragged_rows(t), {{2, 5}}, {.mode = PadMode::reflect}); });
    add("roll", [](Trial& t) { return roll(ragged_rows(t), {1, -7}, {0, 1}); });
    add("flip", [](Trial& t) { return flip(ragged_rows(t), {0, 1}); });
    add("cast", [](Trial& t) { return cast(sample_rows(t), f16); });
    add("dequantize", [](Trial& t) { return cast(t.input(q4_0, {3, 64}), f32); });
    for (const Type type : all_types())
        if (is_quantized(type) && is_writable(type))
            add("quantize", [=](Trial& t) { return cast(t.input(f32, {5, 96}), type); });
}

void add_indexing_samples(SampleWriter& add) {
    for (const Type type : {f16, q4_0}) {
        add("get_rows", [=](Trial& t) { return get_rows(t.weight(type, {19, 256}), sample_indices(t, {7}, 19)); });
        add("set_rows", [=](Trial& t) {
            set_rows(t.state(type, {9, 96}), sample_indices(t, {5}, 9), t.input(f32, {5, 96}));
            return std::vector<Value>{};
        });
    }
    // One group takes the first, and many the second.
    for (const std::int64_t count : {700, 9000})
        add("superseded", [=](Trial& t) {
            set_rows(t.state(f32, {301, 4}), sample_indices(t, {count}, 301), t.input(f32, {count, 4}));
            return std::vector<Value>{};
        });
    add("gather", [](Trial& t) { return gather(ragged_rows(t), 1, sample_indices(t, {3, 50}, 133)); });
    for (const Scattering mode : {Scattering::replace, Scattering::add})
        for (const int axis : {0, 1})
            add("scatter", [=](Trial& t) {
                return scatter(ragged_rows(t), axis, sample_indices(t, {3, 70}, 3), ragged_rows(t), {.mode = mode});
            });
    add("set_slice", [](Trial& t) { return set_slice(sample_rows(t), {1, 7}, ragged_rows(t)); });
    add("add_slice", [](Trial& t) { return add_slice(sample_rows(t), {1, 7}, ragged_rows(t)); });
}

SampleWriter all_samples() {
    SampleWriter writer;
    for (const auto add_samples :
         {add_elementwise_samples, add_row_samples, add_reduction_samples, add_construction_samples, add_copy_samples,
          add_indexing_samples, add_transformer_samples, add_signal_samples, add_training_samples,
          add_gradient_samples})
        add_samples(writer);
    return writer;
}

}  // namespace

std::vector<Sample> samples_of(const OpDefinition& op) {
    static const auto table = all_samples().table;
    std::vector<Sample> samples;
    for (auto [entry, end] = table.equal_range(op.name); entry != end; ++entry) samples.push_back(entry->second);
    if (samples.empty() && op.traits->expression)
        samples.emplace_back([&op](Trial& t) { return elementwise_sample(t, op); });
    return samples;
}

}  // namespace quern::info
