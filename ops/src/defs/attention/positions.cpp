// Position encodings that are only other ops.
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/rows/rows.hpp"
#include "quern/ops.hpp"

namespace quern {

using namespace detail;

namespace {

void expect_float_of_rank(std::string_view op, std::string_view role, const Value& x, int least_rank,
                          const Location& where) {
    try {
        expect_float(role, x.tensor_type(), least_rank);
    } catch (const GraphError& error) {
        reject(where, op, "{}", error.what());
    }
}

}  // namespace

Value alibi(const Value& scores, const AlibiOptions& options, Location where) {
    expect_float_of_rank("alibi", "the tensor of scores", scores, 3, where);
    const Size& heads = scores.size(-3);
    if (!heads.is_constant()) reject(where, "alibi", "{} needs a fixed number of heads", scores.tensor_type());
    if (!(options.max_bias > 0)) reject(where, "alibi", "the greatest bias must be positive");
    if (heads == 0) return scores;
    Builder& graph = scores.builder();
    const Value slopes = reshape(graph.constant(alibi_slopes(heads.value(), options.max_bias)), {heads, 1, 1}, where);
    const Value keys = arange(graph, scores.size(-1), {.type = f32}, where);
    return as_type(add(scores, mul(slopes, keys, where), where), scores.type(), where);
}

Value timestep_embedding(const Value& steps, int width, const TimestepEmbeddingOptions& options, Location where) {
    if (width < 2) reject(where, "timestep_embedding", "the width must be 2 or more, not {}", width);
    if (!(options.max_period > 0)) reject(where, "timestep_embedding", "the longest period must be positive");
    std::vector<float> frequencies(width / 2);
    for (std::size_t i = 0; i < frequencies.size(); ++i)
        frequencies[i] = static_cast<float>(
            std::pow(double{options.max_period}, -static_cast<double>(i) / static_cast<double>(frequencies.size())));
    Shape shape = steps.shape();
    shape.emplace_back(1);
    const Value angles =
        mul(reshape(as_type(steps, f32, where), shape, where), steps.builder().constant(frequencies), where);
    std::vector parts{cos(angles, where), sin(angles, where)};
    if (width % 2 != 0) parts.push_back(full(steps.builder(), f32, shape, 0, where));
    return concat(parts, -1, where);
}

Value get_rel_pos(const Value& table, Location where) {
    if (table.rank() != 2 || !(table.size(0) + 1).is_multiple_of(2))
        reject(where, "get_rel_pos", "the table is {}, but must be [2 * n - 1, width]", table.tensor_type());
    Builder& graph = table.builder();
    const Size count = (table.size(0) + 1) / 2;
    const Value queries = reshape(arange(graph, count - 1, 2 * count - 1, {}, where), {count, 1}, where);
    return get_rows(table, sub(queries, arange(graph, count, {}, where), where), where);
}

Value add_rel_pos(const Value& scores, const Value& across, const Value& down, Location where) {
    constexpr std::string_view op = "add_rel_pos";
    expect_float_of_rank(op, "the tensor of scores", scores, 2, where);
    expect_float_of_rank(op, "across", across, 3, where);
    expect_float_of_rank(op, "down", down, 3, where);
    const Size &rows = down.size(-1), &columns = across.size(-1);
    Shape expected(across.shape().begin(), across.shape().end() - 3), like_across = down.shape();
    expected.insert(expected.end(), {across.size(-3) * across.size(-2), rows * columns});
    like_across.back() = columns;
    if (scores.shape() != expected || across.shape() != like_across)
        reject(where, op, "the scores are {}, which do not match across {} and down {}", scores.tensor_type(),
               across.tensor_type(), down.tensor_type());
    const Size queries = rows_of(expected);
    const Value bias = add(reshape(as_type(across, f32, where), {queries, 1, columns}, where),
                           reshape(as_type(down, f32, where), {queries, rows, 1}, where), where);
    const Value sum = add(reshape(scores, bias.shape(), where), bias, where);
    return reshape(as_type(sum, scores.type(), where), expected, where);
}

}  // namespace quern
