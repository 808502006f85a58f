#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "graph/src/passes/canonical/canonical.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/defs/product/product.hpp"
#include "quern/ops.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/formats/tiling.hpp"

namespace quern::detail {
namespace {

/// Lets ops be added to the data of a graph that has been checked already.
class Splicer final : public Builder {
public:
    explicit Splicer(GraphData& graph) : graph_(graph) {
        for (int number = 0; number < std::ssize(graph.values); ++number)
            if (const auto& weight = graph.values[number].weight) weights_.emplace(weight->id(), number);
    }

    Value operator[](int number) const { return make_value(number, graph_.values[number].type); }

    std::vector<Value> apply(std::string_view op, std::vector<Value> inputs, Attributes attributes,
                             Location where) override {
        Node node{.op = &(*graph_.registry)[op],
                  .attributes = std::move(attributes),
                  .where = where,
                  .label = std::string(op)};
        Inference inference{node.attributes, {}};
        for (const Value& input : inputs) {
            node.inputs.push_back(input.index());
            inference.inputs.push_back(input.tensor_type());
        }
        std::vector<Value> outputs;
        for (TensorType& type : node.op->infer(inference))
            node.outputs.push_back(outputs.emplace_back(append({std::move(type)})).index());
        graph_.nodes.push_back(std::move(node));
        return outputs;
    }

    Value weight(const Weight& weight) override {
        const auto [known, is_new] = weights_.try_emplace(weight.id(), static_cast<int>(graph_.values.size()));
        if (!is_new) return (*this)[known->second];
        return append({{weight.type(), to_shape(weight.shape())}, ValueData::Origin::weight, weight.name(), weight});
    }

    Value constant(const std::vector<float>& values) override {
        return weight(Weight("constant", f32, {std::ssize(values)}, values));
    }

private:
    Value append(ValueData value) {
        graph_.values.push_back(std::move(value));
        return (*this)[static_cast<int>(graph_.values.size()) - 1];
    }

    GraphData& graph_;
    std::unordered_map<std::uint64_t, int> weights_;
};

/// Ranges of about equal size, or none if the value needs no splitting or is past its help.
std::vector<Weight> ranges_of(const ValueData& value, std::int64_t buffer_bytes) {
    // A matrix of more buffers than this fits no device.
    constexpr std::int64_t most_ranges = 256;
    // No device's tiles need more padding.
    constexpr Layout widest{.tile_rows = 64, .tile_groups = 4, .run_words = 4};
    if (!value.weight || value.type.rank() != 2) return {};
    const Weight& weight = *value.weight;
    const Tiling tiling(weight.type(), weight.columns(), widest);
    const std::int64_t room = buffer_bytes - std::ssize(tiling.preface());
    if (tiling.bytes(weight.rows()) <= room || tiling.slab_bytes() > room || tiling.slab_bytes() == 0) return {};

    const std::int64_t slabs = ceil_div(weight.rows(), widest.tile_rows);
    const std::int64_t count = ceil_div(slabs, room / tiling.slab_bytes());
    if (count > most_ranges) return {};
    const std::int64_t rows = ceil_div(slabs, count) * widest.tile_rows;
    std::vector<Weight> ranges;
    for (std::int64_t first = 0; first < weight.rows(); first += rows)
        ranges.push_back(weight.row_range(first, std::min(rows, weight.rows() - first)));
    return ranges;
}

void multiply_by_ranges(const Value& x, const std::vector<Weight>& ranges, const Location& line) {
    std::vector<Value> products;
    products.reserve(ranges.size());
    for (const Weight& range : ranges) products.push_back(mul_mat(x, x.builder().weight(range), line));
    concat(products, -1, line);
}

/// Each range meets its own columns of the product's gradient.
void pass_back_through_ranges(const Value& g, const std::vector<Weight>& ranges, const Location& line) {
    std::optional<Value> total;
    for (std::int64_t first = 0; const Weight& range : ranges) {
        const Value columns = slice(g, -1, first, first + range.rows(), line);
        const Value part = apply("mul_mat_transposed", {columns, g.builder().weight(range)}, {}, line);
        total = total ? add(*total, part, line) : part;
        first += range.rows();
    }
}

/// Made when it is placed, since until then nobody knows that the plan fits.
Weight row_numbers(std::int64_t rows) {
    return Weight::from_rows("row numbers", i32, {rows}, [rows](std::int64_t, std::span<std::byte> bytes) {
        for (std::int32_t row = 0; row < rows; ++row) std::memcpy(&bytes[row * sizeof row], &row, sizeof row);
    });
}

/// Fetches the nearest row of every range, and keeps the right one.
void look_up_in_ranges(const Value& indices, const std::vector<Weight>& ranges, std::int64_t all_rows,
                       const Location& line) {
    Builder& graph = indices.builder();
    // No range sees an index that is outside the whole table, so a table of the row numbers reports it.
    const Value checked = get_rows(graph.weight(row_numbers(all_rows)), indices, line);
    Shape column = checked.shape();
    column.emplace_back(1);

    std::optional<Value> rows;
    for (std::int64_t first = 0; const Weight& range : ranges) {
        const Value nearest = clamp(sub(checked, first, line), 0, range.rows() - 1, line);
        const Value fetched = get_rows(graph.weight(range), nearest, line);
        rows = rows ? where(less(reshape(checked, column, line), first, line), *rows, fetched, line) : fetched;
        first += range.rows();
    }
}

/// The operand that the node could take in ranges of rows, if any.
std::optional<int> splittable_operand(const Node& node, const GraphData& graph) {
    if (node.op->name == "mul_mat" && node.attributes.as<ProductAttributes>().is_plain()) return node.inputs[1];
    if (node.op->name == "mul_mat_transposed") return node.inputs[1];
    if (node.op->name != "get_rows") return {};
    // With batch axes, each index would name less than a row.
    if (graph.values[node.outputs[0]].type.rank() <= graph.values[node.inputs[1]].type.rank()) return {};
    // The row numbers are i32.
    if (graph.values[node.inputs[0]].type.shape[0].max() > std::numeric_limits<std::int32_t>::max()) return {};
    return node.inputs[0];
}

}  // namespace

void split_large_weights(GraphData& graph, std::int64_t buffer_bytes) {
    Splicer splicer(graph);
    // The value that each is a plain copy of, or else itself.
    std::vector<int> originals(graph.values.size());
    std::iota(originals.begin(), originals.end(), 0);
    for (Node& node : std::exchange(graph.nodes, {})) {
        if (graph.is_plain_copy(node)) originals[node.outputs[0]] = originals[node.inputs[0]];
        const std::optional<int> matrix = splittable_operand(node, graph);
        const auto ranges = matrix ? ranges_of(graph.values[originals[*matrix]], buffer_bytes) : std::vector<Weight>{};
        if (ranges.empty()) {
            graph.nodes.push_back(std::move(node));
            continue;
        }
        if (node.op->name == "mul_mat")
            multiply_by_ranges(splicer[node.inputs[0]], ranges, node.where);
        else if (node.op->name == "mul_mat_transposed")
            pass_back_through_ranges(splicer[node.inputs[0]], ranges, node.where);
        else
            look_up_in_ranges(splicer[node.inputs[1]], ranges, graph.values[*matrix].type.shape[0].value(), node.where);
        // The last of the new nodes makes the result.
        graph.nodes.back().outputs = node.outputs;
    }
}

}  // namespace quern::detail
