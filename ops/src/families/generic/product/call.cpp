#include "ops/src/families/generic/product/call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/families/generic/rows/rows.hpp"

namespace quern::detail {
namespace {

Size pairs_in(const Product& product, int output, std::int64_t band_rows) {
    return ceil_div(product.call.outputs[output].shape.back(), product.paired ? band_rows : 2 * band_rows);
}

}  // namespace

Product::Product(const Call& call)
    : ProductAttributes(call.attributes.as<ProductAttributes>()),
      call(call),
      in(named_inputs<ProductInputs>(*this, call.inputs)),
      x(*in.x),
      w(*in.weights[0]),
      tokens(routed         ? count_of(in.ids->shape)
             : is_batched() ? x.shape[x.rank() - 2]
                            : rows_of(call.outputs[0].shape)),
      columns(w.shape.back()) {}

bool has_two_scales(Type type) {
    constexpr std::array types{q2_k, q3_k, q6_k, iq1_m, iq2_xs, iq2_s, nvfp4};
    return std::ranges::count(types, type) != 0;
}

void define_matrix_number(Launch& launch, const std::string& macro, const Operand& operand, const Shape& result) {
    std::string sum = "0";
    Size inner = 1, stride = 1;
    for (int back = 3; back <= operand.rank(); ++back) {
        const Size &size = result[result.size() - back], &own = operand.shape[operand.rank() - back];
        if (own != 1) {
            const std::string name = fmt::format("axis{}", launch.arguments.size());
            launch.pass(name + "_period", own == size ? inner : inner * (size / own))
                .pass(name + "_size", own)
                .pass(name + "_stride", stride);
            sum += fmt::format(" + (batch) / a->{0}_period % a->{0}_size * (long)a->{0}_stride", name);
        }
        inner = inner * size, stride = stride * own;
    }
    launch.define(macro + "(batch)", "(" + sum + ")");
}

Size Product::pairs(std::int64_t band_rows) const {
    Size count = 0;
    for (int output = 0; output < outputs(); ++output) count = count + pairs_in(*this, output, band_rows);
    return count;
}

bool Product::is_single(int operand) const {
    return in.operands[operand]->shape.back() == 1 && call.outputs[0].shape.back() != 1;
}

std::string Product::operand_code(int operand) const {
    const std::string_view type = name_of(in.operands[operand]->type);
    const auto by_rows = [&](const char* of_expert, const char* of_all, const char* of_token) {
        return is_by_expert(operand) ? of_expert : rows_of(in.operands[operand]->shape) == 1 ? of_all : of_token;
    };
    if (is_single(operand))
        return fmt::format("SINGLE_OPERAND({}, {}, {})", operand, type, by_rows("RESULT_EXPERT", "0", "token"));
    return fmt::format("{}_OPERAND({}, {})", by_rows("EXPERT", "ROW", "FULL"), operand, type);
}

bool Product::has_whole_lanes(std::int64_t lanes) const {
    for (int i = 0; i < std::ssize(in.operands); ++i)
        if (!is_single(i % operands) && !has_aligned_rows(*in.operands[i], lanes)) return false;
    return std::ranges::all_of(call.outputs, [&](const Operand& y) { return has_aligned_rows(y, lanes); });
}

void Product::pass_pairs(Launch& launch, std::int64_t band_rows) const {
    define_matrix(launch, w);
    for (int i = 0; i < weights; ++i) launch.pass(fmt::format("w{}", i), in.weights[i]->address);
    for (int i = 0; i < outputs(); ++i) {
        launch.pass(fmt::format("y{}", i), call.outputs[i].address)
            .pass(fmt::format("rows{}", i), call.outputs[i].shape.back());
        for (int k = 0; k < operands; ++k)
            launch.pass(fmt::format("operand{}_{}", k, i), in.operands[i * operands + k]->address);
    }
    std::vector<std::string> inputs{"first"};
    if (paired) inputs.emplace_back("second");
    for (int k = 0; k < operands; ++k) inputs.push_back(operand_code(k));
    if (expert_operands != 0)
        pass_tensor(launch.define("EXPERT_OPERANDS", 1).pass("experts", w.shape[0]), "ids", *in.ids);
    launch.define("Y_TYPE", name_of(result))
        .define("OUTPUTS", outputs())
        .define("PAIRED", paired)
        .define("OPERANDS", operands)
        .define("BAND_ROWS", band_rows);
    launch.define("EPILOGUE", Expression(epilogue).code(inputs)).pass("tokens", tokens);
    pass_routes(launch);
}

void Product::pass_activations(Launch& launch) const {
    pass_x(launch, x);
    if (normed) pass_norm(launch, norm, in);
    const auto aligned = [](const Operand* input) { return input == nullptr || has_aligned_rows(*input, 4); };
    launch.define("NORMED", normed).define("ALIGNED_X", aligned(in.x) && aligned(in.gain) && aligned(in.bias));
}

Operand Product::pass_normed_apart(Launch& launch, Workspace& workspace, std::vector<Launch>& launches) const {
    Operand rows = x;
    if (normed) {
        rows = dense_operand({f32, x.shape}, workspace.scratch(4 * count_of(x.shape).max()));
        const Call of_norm{
            call.attributes, listed_inputs<NormInputs, Operand>(norm, in), {rows}, call.device, call.precision};
        launches.push_back(whole_rows_launch(of_norm, workspace, "generic/rows/norm.cl", "norm",
                                             row_lanes(call.device, of_norm.inputs)));
        pass_norm(launches.back(), norm, in);
    }
    pass_x(launch, rows);
    launch.define("NORMED", 0).define("ALIGNED_X", has_aligned_rows(rows, 4));
    return rows;
}

std::string Product::lacks_room_for_patches(std::int64_t bytes) const {
    // They are many times the size of x, and a plan must not fail to fit for their sake.
    const std::int64_t room = std::min(call.device.max_allocation_bytes, call.device.memory_bytes / 16);
    return has_patches() && bytes > room ? "would need too much memory for the patches" : "";
}

std::string Product::lacks_tiles(const Layout& layout) const {
    if (*w.layout != layout) return "needs a weight that can be laid out in " + layout.to_string();
    if (routed && !w.shape[1].is_multiple_of(layout.tile_rows))
        return fmt::format("needs experts with a multiple of {} rows", layout.tile_rows);
    return columns == 0 ? "needs at least one column" : "";
}

}  // namespace quern::detail
