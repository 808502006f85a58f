// What the variants of `mul_mat` and `mul_mat_id` share.
#pragma once

#include "ops/src/defs/product/product.hpp"
#include "runtime/src/formats/tiling.hpp"

namespace quern::detail {

/// A call of `mul_mat`, taken apart for dispatchers.
///
/// Kernels work on two bands of rows at once: neighbouring bands of one weight, or the same band of paired weights.
/// See kernels/lib/product/pairs.cl. Every variant serves `mul_mat_id` too: it calls `route` before it uses `tokens`,
/// and its kernel calls `route_pair`.
struct Product : ProductAttributes {
    explicit Product(const Call& call);

    const Call& call;
    ProductInputs<Operand> in;
    const Operand& x;
    /// The first weight. The others have its type, columns and layout.
    const Operand& w;
    /// In each matrix, if w is a batch. If it is routed, the choices of all tokens, until `route` pads them.
    Size tokens;
    /// Of the weights. With patches, x has fewer.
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
    /// Whether one value of this operand of the epilogue serves a whole row of results.
    bool is_single(int operand) const;
    /// What loads it, in kernels/lib/product/pairs.cl.
    std::string operand_code(int operand) const;
    /// Whether the rows of the results, and of the epilogue's operands, are made of whole, aligned vectors.
    bool has_whole_lanes(std::int64_t lanes) const;
    /// Passes the weights, the outputs, `tokens` and the epilogue, for kernels/lib/product/pairs.cl.
    void pass_pairs(Launch& launch, std::int64_t band_rows) const;
    /// Passes x with its norm or its patches, for kernels/lib/product/activations.cl.
    void pass_activations(Launch& launch) const;
    /// For a kernel that cannot norm x itself: adds a launch that does, if there is a norm, and passes the result.
    Operand pass_normed_apart(Launch& launch, Workspace& workspace, std::vector<Launch>& launches) const;
    /// Why a kernel that writes all patches out, in this many bytes, cannot take this call, or "".
    std::string lacks_room_for_patches(std::int64_t bytes) const;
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

/// Whether each half of a group has its own scale, as SCALE_PARTS tells the kernels.
bool has_two_scales(Type type);

/// Defines `macro(batch)`: the number of the operand's matrix that goes into that matrix of the result.
void define_matrix_number(Launch& launch, const std::string& macro, const Operand& operand, const Shape& result);

/// Why no variant of `mul_mat_strided` can take the call, or "".
std::string strided_form_declines(const Product& product);
/// Passes its operands with their strides.
void pass_strides(Launch& launch, const Product& product, std::int64_t band_rows);

}  // namespace quern::detail
