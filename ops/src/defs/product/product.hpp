// `mul_mat` and `mul_mat_id`, with all that fusion can add to them. Every variant takes every form.
#pragma once

#include "ops/src/defs/rows/norms.hpp"
#include "quern/op_registry.hpp"

namespace quern::detail {

/// The inputs are x, the norm's gain and bias, the weights, the epilogue's operands for each output, and then the
/// ids if it is routed.
struct ProductAttributes {
    static constexpr int most_weights = 3, most_operands = 3;

    /// Whether x goes through `norm` first.
    bool normed = false;
    NormAttributes norm{};
    /// Weights of one type that multiply the same x. Each has its own output, unless they are paired.
    int weights = 1;
    /// Two weights of one shape whose products meet in the epilogue, as a gate's do.
    bool paired = false;
    /// An Expression of the product, or the two that are paired, and then of the operands.
    std::string epilogue = "$0";
    /// Each is f32, and has the output's shape or that of one of its rows.
    int operands = 0;
    /// Whether this is `mul_mat_id`.
    bool routed = false;

    void fields(auto visit) {
        norm.fields(visit);
        visit("normed", normed), visit("weights", weights), visit("paired", paired);
        visit("epilogue", epilogue), visit("operands", operands), visit("routed", routed);
    }

    bool is_plain() const { return !normed && weights == 1 && epilogue == "$0" && operands == 0; }
    int outputs() const { return paired ? 1 : weights; }
    std::size_t first_weight() const { return norm.input_count(); }
    std::size_t first_operand(int output) const {
        return first_weight() + weights + static_cast<std::size_t>(output) * operands;
    }
};

/// A call of `mul_mat`, taken apart for dispatchers.
///
/// Kernels work on two bands of rows at once: neighbouring bands of one weight, or the same band of paired weights.
/// See kernels/lib/product/pairs.cl. Every variant serves `mul_mat_id` too: it calls `route` before it uses `tokens`,
/// and its kernel calls `route_pair`.
struct Product : ProductAttributes {
    explicit Product(const Call& call);

    const Call& call;
    const Operand& x;
    /// The first weight. The others have its type, columns and layout.
    const Operand& w;
    /// In each matrix, if w is a batch. If it is routed, the choices of all tokens, until `route` pads them.
    Size tokens;
    Size columns;

    bool is_batched() const { return w.rank() > 2 && !routed; }
    /// The most tokens that one matrix multiplies. For experts, that is if the ids are spread evenly.
    std::int64_t matrix_tokens() const;
    /// How many tiles of that many tokens hold any, at the most tokens. For experts it is an estimate.
    std::int64_t busy_tiles(std::int64_t tile_tokens) const;
    /// If it is routed, deals the choices into tiles of `tile_tokens` that each have one expert, and makes `tokens`
    /// their places. Tiles of more than one add a launch that sorts. See kernels/lib/product/routes.cl.
    void route(std::int64_t tile_tokens, Workspace& workspace, std::vector<Launch>& launches);
    /// The number of pairs of bands in all weights.
    Size pairs(std::int64_t band_rows) const;
    /// Passes the weights, the outputs, `tokens` and the epilogue, for kernels/lib/product/pairs.cl.
    void pass_pairs(Launch& launch, std::int64_t band_rows) const;
    /// Passes x and its norm, for kernels/lib/product/activations.cl.
    void pass_activations(Launch& launch) const;
    /// For a kernel that cannot norm x itself: adds a launch that does, if there is a norm, and passes the result.
    Operand pass_normed_apart(Launch& launch, Workspace& workspace, std::vector<Launch>& launches) const;
    /// Why a kernel that has its sizes compiled in and reads weights in `layout` cannot take this call, or "".
    std::string lacks_tiles(const Layout& layout) const;

private:
    void pass_x(Launch& launch, const Operand& rows) const;
    void pass_routes(Launch& launch) const;

    /// The macros and arguments that `route` leaves for every launch.
    Launch routes_;
};

/// The layout in which GPUs read weights: 32 neighbouring items each take one group of a tile.
constexpr Layout gpu_tiles{.tile_rows = 8, .tile_groups = 4, .run_words = 4};

/// Defines `macro(batch)`: the number of the operand's matrix that goes into that matrix of the result.
void define_matrix_number(Launch& launch, const std::string& macro, const Operand& operand, const Shape& result);

Value mul_mat_gradient(const Backward& call, std::size_t input);
Gradients mul_mat_id_gradient(const Backward& call);

std::vector<Variant> adreno_products();
std::vector<Variant> cpu_products();
std::vector<Variant> generic_products();
std::vector<Variant> intel_products();
std::vector<Variant> nvidia_products();
/// Those of `mul_mat_strided`, which a pass puts in place of a `mul_mat` whose w is not a weight.
std::vector<Variant> strided_products();

}  // namespace quern::detail
