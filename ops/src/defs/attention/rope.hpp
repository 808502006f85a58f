#pragma once

#include "quern/op_registry.hpp"
#include "quern/ops.hpp"

namespace quern::detail {

struct RopeAttributes {
    RopeStyle style = RopeStyle::interleaved;
    /// Zero if the positions have no axis of sections.
    int sections = 0;
    /// Multiplies the values that turn.
    float magnitude = 1;
    void fields(auto visit) { visit("style", style), visit("sections", sections), visit("magnitude", magnitude); }

    int section_count() const { return sections == 0 ? 1 : sections; }
};

struct NormedRopeAttributes : RopeAttributes {
    float eps = 0;
    void fields(auto visit) { RopeAttributes::fields(visit), visit("eps", eps); }
};

/// `rope`, or `rope_store`, which is `set_rows` of a `rope`. `normed_rope` and `normed_rope_store` first give each head
/// an RMS norm with a gain.
enum class RopeOp : std::uint8_t { turn, store, normed_turn, normed_store };
constexpr bool stores_heads(RopeOp op) { return op == RopeOp::store || op == RopeOp::normed_store; }
constexpr bool norms_heads(RopeOp op) { return op == RopeOp::normed_turn || op == RopeOp::normed_store; }

template <class T>
struct RopeInputs {
    /// Each section has the frequency of each pair that turns, which is zero in all sections but the pair's own.
    const T *x{}, *positions{}, *frequencies{}, *gain{};
    /// Those of `set_rows`. Only a write of several rows has the result of `superseded`.
    const T *table{}, *indices{}, *superseded{};
    void each(RopeOp op, auto visit) {
        const bool stores = stores_heads(op);
        visit(table, stores), visit(indices, stores);
        visit(x, true), visit(positions, true), visit(frequencies, true), visit(gain, norms_heads(op));
        visit(superseded, stores);
    }
};

/// `set_rows`, for rows of any shape that have the right number of values.
Value with_rows_set(const Value& table, const Value& indices, const Value& rows);

}  // namespace quern::detail
