#include "ops/src/defs/product/transposed.hpp"

#include <algorithm>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/registry_details.hpp"
#include "ops/src/defs/product/product.hpp"

namespace quern::detail {
namespace {

struct ExpertCount {
    Size experts{};
    void fields(auto visit) { visit("experts", experts); }
};

template <class Sizes>
Sizes with_last_two_swapped(Sizes sizes) {
    if (sizes.size() >= 2) std::swap(sizes[sizes.size() - 2], sizes.back());
    return sizes;
}

/// These ops are the forward ones on a transposed w, which is how they are checked and what their references do.
Attributes as_forward(bool routed) { return Attributes::from(ProductAttributes{.routed = routed}); }

TensorType forward_type(std::vector<TensorType> inputs) {
    const Attributes attributes = as_forward(inputs.size() > 2);
    Inference forward{attributes, std::move(inputs)};
    return OpRegistry::standard()["mul_mat"].infer(forward)[0];
}

std::vector<TensorType> infer_transposed(Inference& call, bool routed) {
    expect_inputs(call, routed ? 4 : 2);
    const TensorType &g = call.inputs[0], &w = call.inputs[1];
    std::vector<TensorType> inputs{g, {w.type, with_last_two_swapped(w.shape)}};
    if (routed) {
        inputs.push_back(call.inputs[2]);
        expect_type("the order", call.inputs[3], {i32, {call.inputs[2].count()}});
    }
    const TensorType y = forward_type(inputs);
    Shape unbroadcast = y.shape;
    unbroadcast.back() = g.shape.back();
    expect_type("the gradient", g, {f32, unbroadcast});
    return {y};
}

void reference_transposed(const Attributes& /*attributes*/, const std::vector<HostArray>& inputs,
                          std::vector<HostArray>& outputs) {
    const HostArray& w = inputs[1];
    const std::int64_t columns = w.shape.back(), rows = w.shape[w.shape.size() - 2];
    std::vector<HostArray> operands{inputs[0], {w.type, with_last_two_swapped(w.shape), w.values}};
    for (std::int64_t i = 0; i < std::ssize(w.values); ++i)
        operands[1].values[(i / columns / rows * columns + i % columns) * rows + i / columns % rows] = w.values[i];
    if (inputs.size() > 2) operands.push_back(inputs[2]);
    OpRegistry::standard()["mul_mat"].reference(as_forward(inputs.size() > 2), operands, outputs);
}

std::vector<TensorType> infer_expert_gradients(Inference& call) {
    expect_inputs(call, 4);
    const TensorType &g = call.inputs[0], &x = call.inputs[1], &ids = call.inputs[2];
    expect_float("the gradient", g, 1);
    expect_float("x", x, 1);
    const TensorType w{f32, {call.attributes.as<ExpertCount>().experts, g.shape.back(), x.shape.back()}};
    expect_type("the gradient", g, forward_type({x, w, ids}));
    expect_type("the order", call.inputs[3], {i32, {ids.count()}});
    return {w};
}

void reference_expert_gradients(const Attributes& /*attributes*/, const std::vector<HostArray>& inputs,
                                std::vector<HostArray>& outputs) {
    const HostArray &g = inputs[0], &x = inputs[1], &ids = inputs[2];
    HostArray& w = outputs[0];
    const std::int64_t rows = w.shape[1], columns = w.shape[2], choices = std::ssize(ids.values);
    for (std::int64_t choice = 0; choice < choices; ++choice) {
        const auto expert = static_cast<std::int64_t>(ids.values[choice]);
        if (expert < 0 || expert >= w.shape[0])
            fail<ArgumentError>("the id {} is not one of the experts of {}", expert, describe(w.type, w.shape));
        const std::int64_t source = std::ssize(x.values) == choices * columns ? choice : choice / ids.shape.back();
        for (std::int64_t i = 0; i < rows * columns; ++i)
            w.values[expert * rows * columns + i] +=
                g.values[choice * rows + i / columns] * x.values[source * columns + i % columns];
    }
}

/// The sizes of kernels/generic/product/sums.cl. For experts, the count of their choices is as if those were spread
/// evenly.
struct Sums {
    Size matrices, rows, terms;
};

Launch sums_launch(const Call& call, const Sums& sums) {
    const Capabilities& device = call.device;
    const Size columns = call.outputs[0].shape.back();
    const auto tiled = [&](Launch launch, std::int64_t height, std::int64_t width) {
        const Size row_tiles = ceil_div(sums.rows, height);
        launch.groups = sums.matrices * row_tiles * ceil_div(columns, width);
        return launch.define("TILE_HEIGHT", height).define("TILE_WIDTH", width).pass("row_tiles", row_tiles);
    };
    const auto squares = [&](std::int64_t side) {
        const Launch launch{"generic/product/sums_in_squares.cl", "sums_in_squares", 0, side * side,
                            2 * 8 * side * 36 * 4};
        return tiled(launch, 8 * side, 8 * side).define("SIDE", side);
    };
    for (const std::int64_t side : {16, 8, 4}) {
        Launch launch = squares(side);
        const bool fits = launch.group_size <= device.max_group_size && launch.local_bytes <= device.local_bytes;
        const bool is_busy = launch.groups.max() >= device.compute_units && sums.rows.max() > 64;
        if (device.kind != DeviceKind::cpu && fits && (side < 16 || is_busy)) return launch;
    }
    // A row's sums take two registers of 16 floats, or four of 8.
    const std::int64_t at_once = device.vector_width >= 16 ? 8 : 3;
    const std::int64_t depth = device.local_bytes >= 65536 ? 128 : 16, height = round_up(2 * depth, at_once);
    return tiled({"generic/product/sums_in_strips.cl", "sums_in_strips", 0, 1, (depth + height) * 32 * 4}, height, 32)
        .define("DEPTH", depth)
        .define("ROWS_AT_ONCE", at_once);
}

Launch with_sum_operands(const Call& call, const Sums& sums) {
    Launch launch = sums_launch(call, sums);
    define_matrix(launch, call.inputs[1]);
    launch.pass("g", call.inputs[0].address).pass("w", call.inputs[1].address).pass("y", call.outputs[0].address);
    launch.pass("rows", sums.rows).pass("terms", sums.terms).pass("columns", call.outputs[0].shape.back());
    return launch.define("BY_EXPERT", 0).define("INTO_EXPERTS", 0);
}

Launch with_choices(Launch launch, const Call& call, Workspace& workspace, const Operand& experts) {
    pass_tensor(launch, "ids", call.inputs[2]);
    workspace.guard(launch, "the id {} is not one of the experts of " + experts.to_string());
    launch.pass("order", call.inputs[3].address).pass("choices", call.inputs[2].count());
    return launch.pass("experts", experts.shape[0]);
}

std::vector<Launch> dispatch_transposed(const Call& call, Workspace& /*workspace*/) {
    const Operand &g = call.inputs[0], &w = call.inputs[1];
    const auto batch = std::span(g.shape).first(w.rank() > 2 ? g.rank() - 2 : 0);
    const auto tokens = std::span(g.shape).first(g.rank() - 1).subspan(batch.size());
    Launch launch = with_sum_operands(call, {count_of(batch), count_of(tokens), g.shape.back()});
    define_matrix_number(launch, "W_MATRIX", w, g.shape);
    return {launch};
}

std::vector<Launch> dispatch_routed_transposed(const Call& call, Workspace& workspace) {
    const Operand& w = call.inputs[1];
    const Size each = ceil_div(call.inputs[2].count(), w.shape[0].value());
    Launch launch = with_choices(with_sum_operands(call, {w.shape[0], each, w.shape[1]}), call, workspace, w);
    return {launch.define("BY_EXPERT", 1).define("W_MATRIX(expert)", "(expert)")};
}

std::vector<Launch> dispatch_expert_gradients(const Call& call, Workspace& workspace) {
    const Operand &x = call.inputs[1], &ids = call.inputs[2], &w = call.outputs[0];
    Launch launch = with_choices(with_sum_operands(call, {w.shape[0], w.shape[1], 0}), call, workspace, w);
    return {
        launch.define("INTO_EXPERTS", 1).pass("row_choices", rows_of(x.shape) == ids.count() ? 1 : ids.shape.back())};
}

Access transposed_access(const Attributes& /*attributes*/, std::size_t input) {
    return input == 1 ? Access::any_layout : Access::dense;
}

Size sum_flops(const Call& call) { return 2 * call.inputs[0].count() * call.outputs[0].shape.back(); }

}  // namespace

Value mul_mat_transposed(const Value& g, const Value& w) {
    return apply("mul_mat_transposed", {g, w}, {}, Location::current());
}

Value mul_mat_id_transposed(const Value& g, const Value& w, const Value& ids, const Value& order) {
    return apply("mul_mat_id_transposed", {g, w, ids, order}, {}, Location::current());
}

Value expert_gradients(const Value& g, const Value& x, const Value& ids, const Value& order, const Size& experts) {
    return apply("expert_gradients", {g, x, ids, order}, Attributes::from(ExpertCount{experts}), Location::current());
}

void add_transposed_products(OpRegistry& registry) {
    set_traits(registry, "mul_mat_id_transposed", {.tiled_rank = 3});
    for (const bool routed : {false, true})
        registry.add(
            {.name = routed ? "mul_mat_id_transposed" : "mul_mat_transposed",
             .infer = [routed](Inference& call) { return infer_transposed(call, routed); },
             .reference = reference_transposed,
             .variants = {{Family::generic, "sums", routed ? dispatch_routed_transposed : dispatch_transposed}},
             .access = transposed_access,
             .flops = sum_flops,
             .internal = true});
    registry.add({.name = "expert_gradients",
                  .infer = infer_expert_gradients,
                  .reference = reference_expert_gradients,
                  .variants = {{Family::generic, "sums", dispatch_expert_gradients}},
                  .access = dense_only,
                  .flops = sum_flops,
                  .internal = true});
}

}  // namespace quern::detail
