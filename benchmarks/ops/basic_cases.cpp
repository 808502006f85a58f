// compare_ops.py reads an op, its sizes and its options from the names of these cases.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "benchmarks/ops/cases.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "quern/ops.hpp"

namespace quern::bench {
namespace {

/// Adds cases of ops on one matrix.
struct MatrixCases {
    std::vector<OpCase>& cases;
    std::int64_t rows, columns;
    Type type = f32;

    /// `apply` takes the matrix, and the case's operands if it needs more.
    template <class Apply>
    void operator()(std::string_view op, const Apply& apply, std::string_view options = "") const {
        const std::string of_type = type == f32 ? "" : fmt::format(" {}", name_of(type));
        cases.push_back({fmt::format("{}{} {}x{}{}{}", op, of_type, rows, columns, options.empty() ? "" : " ", options),
                         [apply, shape = Extents{rows, columns}, stored = type](Operands& o) {
                             if constexpr (std::is_invocable_v<Apply, Value>)
                                 return apply(o.input(shape, stored));
                             else
                                 return apply(o.input(shape, stored), o);
                         }});
    }

    Value another(Operands& o) const { return o.input({rows, columns}, type); }
};

std::vector<std::int32_t> random_indices(std::int64_t count, std::int64_t end) {
    std::minstd_rand random;
    std::vector<std::int32_t> indices(count);
    for (std::int32_t& index : indices) index = static_cast<std::int32_t>(random() % end);
    return indices;
}

void add_elementwise_table(const MatrixCases& add) {
    for (const detail::Elementwise& row : detail::elementwise_table())
        add(row.name, [add, &row](const Value& x, Operands& o) {
            std::vector operands{x};
            while (operands.size() < row.arity) operands.push_back(add.another(o));
            return x.builder().apply(row.name, operands)[0];
        });
    add("scale", [](const Value& x) { return scale(x, 2, {.bias = 1}); });
    add("chain of five ops", [add](const Value& x, Operands& o) { return tanh(x / 30) * 30 + abs(add.another(o)); });
}

void add_maps(const MatrixCases& add) {
    add("mul by a row", [add](const Value& x, Operands& o) { return x * o.input({add.columns}, add.type); });
    add("add transposed",
        [add](const Value& x, Operands& o) { return x + transpose(o.input({add.columns, add.rows}, add.type)); });
    add("copy transposed", [](const Value& x) { return contiguous(transpose(x)); });
    add("mul by a column and add a row", [add](const Value& x, Operands& o) {
        return x * o.input({add.rows, 1}, add.type) + o.input({add.columns}, add.type);
    });
    add("swiglu of halves", [](const Value& x) { return swiglu(x); });
}

void add_row_ops(const MatrixCases& add) {
    add("rms_norm", [](const Value& x) { return rms_norm(x); });
    add("layer_norm", [](const Value& x) { return layer_norm(x); });
    add("softmax", [](const Value& x) { return softmax(x); });
}

void add_other_row_ops(const MatrixCases& add) {
    add("l2_norm", [](const Value& x) { return l2_norm(x); });
    add("log_softmax", [](const Value& x) { return log_softmax(x); });
    add("softmax with ALiBi and sinks", [add](const Value& x, Operands& o) {
        const Value mask = o.input({add.rows / 32, add.columns}, f16);
        return softmax(reshape(x, {32, -1, add.columns}), {.mask = mask, .max_bias = 8, .sinks = o.input({32})});
    });
    add("cross_entropy", [add](const Value& x, Operands& o) {
        return cross_entropy(x, o.indices(random_indices(add.rows, add.columns)), {.reduction = LossReduction::none});
    });
}

void add_rearrangements(const MatrixCases& add) {
    add("repeat", [](const Value& x) { return repeat(x, {1, 2}); });
    add("concat", [add](const Value& x, Operands& o) { return concat({x, add.another(o)}, 1); });
    add("pad", [](const Value& x) { return pad(x, {{1, 1}, {4, 4}}); });
    add("pad by reflection", [](const Value& x) { return pad(x, {{1, 1}, {1, 1}}, {.mode = PadMode::reflect}); });
    add("roll", [](const Value& x) { return roll(x, {3, 3}, {0, 1}); });
    add("diag_mask", [add](const Value& x) { return diag_mask(x, {.past = add.columns - 1}); });
    add("tril", [add](const Value& x) { return tril(x, {.diagonal = add.columns}); });
    add("triu", [add](const Value& x) { return triu(x, {.diagonal = -add.rows}); });
    add("flip", [](const Value& x) { return flip(x, {1}); });
    add("scatter", [add](const Value& x, Operands& o) {
        const Value indices = reshape(o.indices(random_indices(add.rows * 64, add.columns)), {-1, 64});
        return scatter(x, 1, indices, o.input({add.rows, 64}), {.mode = Scattering::add});
    });
    add("gather", [add](const Value& x, Operands& o) {
        o.leave_unread(bytes_of(f32, add.rows * (add.columns - 64)));
        return gather(x, 1, reshape(o.indices(random_indices(add.rows * 64, add.columns)), {-1, 64}));
    });
    // Nothing of the state is an output, which would be a copy.
    add("set_slice", [add](const Value& x, Operands& o) {
        o.leave_unread(bytes_of(f32, add.rows * add.columns));
        return slice(set_slice(o.state({add.rows, 2 * add.columns}, f32), 1, 0, x), 0, 0, 0);
    });
    add("add_slice", [add](const Value& x, Operands& o) {
        return slice(add_slice(o.state({add.rows, 2 * add.columns}, f32), 1, 0, x), 0, 0, 0);
    });
}

void add_constructions(std::vector<OpCase>& cases, std::int64_t side) {
    cases.push_back(
        {fmt::format("full {0}x{0}", side), [=](Operands& o) { return full(o.graph(), f32, {side, side}, 1); }, false});
    cases.push_back(
        {fmt::format("arange {}", side * side), [=](Operands& o) { return arange(o.graph(), 0, side * side); }, false});
    cases.push_back({fmt::format("random_uniform {0}x{0}", side),
                     [=](Operands& o) { return random_uniform(o.graph(), {side, side}); }, false});
    cases.push_back({fmt::format("random_normal {0}x{0}", side),
                     [=](Operands& o) { return random_normal(o.graph(), {side, side}); }, false});
    cases.push_back({fmt::format("diag {}", side), [=](Operands& o) { return diag(o.input({side})); }, false});
}

void add_reductions(const MatrixCases& add, int axis = 1) {
    const std::string options = axis == 0 ? "axis 0" : "";
    add("sum", [=](const Value& x) { return sum(x, {.axis = axis}); }, options);
    add("argmax", [=](const Value& x) { return argmax(x, {.axis = axis}); }, options);
    add("cumsum", [=](const Value& x) { return cumsum(x, {.axis = axis}); }, options);
}

void add_other_reductions(const MatrixCases& add) {
    add("mean", [](const Value& x) { return mean(x); });
    add("max", [](const Value& x) { return max(x); });
    add("min", [](const Value& x) { return min(x); });
    add("argmin", [](const Value& x) { return argmin(x); });
    add("prod", [](const Value& x) { return prod(x); });
    add("variance", [](const Value& x) { return variance(x); });
    add("count_equal", [add](const Value& x, Operands& o) { return count_equal(x, add.another(o)); });
}

void add_sorts(const MatrixCases& add, std::int64_t k) {
    add("argsort", [](const Value& x) { return argsort(x); });
    add("top_k", [=](const Value& x) { return top_k(x, k).values; }, fmt::format("k {}", k));
}

void add_sampling(const MatrixCases& add) {
    for (const auto& [name, options] : {std::pair{"greedy", SampleOptions{.temperature = 0}},
                                        {"plain", {}},
                                        {"top_k top_p", {.top_k = 40, .top_p = 0.9}}})
        add(
            "sample_logits",
            [settings = options](const Value& x, Operands& o) {
                return sample_logits(x, o.input({x.size(0).value()}), settings);
            },
            name);
}

}  // namespace

void add_basic_cases(std::vector<OpCase>& cases, const CaseSizes& sizes, std::int64_t rows) {
    constexpr std::int64_t width = 4096, vocabulary = 151936;
    const MatrixCases usual{cases, rows, width}, halves{cases, rows, width, f16}, short_rows{cases, rows * 32, 128};
    add_elementwise_table(usual);
    for (const MatrixCases& add : {usual, halves, {cases, rows, width - 2}}) add_maps(add);
    for (const MatrixCases& add : {usual, halves, short_rows, {cases, rows / 32, vocabulary}}) add_row_ops(add);
    add_other_row_ops(usual);
    add_rearrangements(usual);
    add_constructions(cases, std::lround(std::sqrt(rows)) * 64);
    cases.push_back({fmt::format("group_norm 2x512x{}x64", sizes.scaled(64)),
                     [=](Operands& o) { return group_norm(o.input({2, 512, sizes.scaled(64), 64}), 32); }});

    for (const MatrixCases& add : {usual, halves, {cases, rows * 128, 32}, {cases, 1, rows * width}})
        add_reductions(add);
    add_reductions(usual, 0);
    add_other_reductions(usual);
    for (const std::int64_t columns : {vocabulary, 10 * vocabulary}) {
        const MatrixCases add{cases, 1, sizes.scaled(columns, 32)};
        add("softmax", [](const Value& x) { return softmax(x); });
        add_reductions(add);
        add_other_reductions(add);
        add_sorts(add, 40);
    }
    add_sampling({cases, sizes.scaled(32), vocabulary});
    add_sorts({cases, sizes.scaled(512), 128}, 8);
}

}  // namespace quern::bench
