// How the product for some dozens of tokens cuts its work. See kernels/nvidia/dozens/multiply.cl.
#pragma once

#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {

struct DozensShape {
    /// A group's teams of four warps that have rows of their own, and the groups that share the columns of those rows.
    std::int64_t row_teams = 0, splits = 0;

    /// As one number for tuning, such as 204 for 2 teams and 4 splits.
    std::int64_t code() const { return row_teams * 100 + splits; }
    static DozensShape from(std::int64_t code) { return {code / 100, code % 100}; }

    std::int64_t job_pairs() const { return 4 * row_teams; }
    /// The parts into which a group cuts its columns.
    std::int64_t shares() const { return link_warps / job_pairs(); }
    std::int64_t jobs(const Product& product) const {
        return ceil_div(product.pairs(band_rows).value(), job_pairs()) * splits;
    }
};

/// The local memory of a group.
struct DozensRings {
    DozensRings(const Product& product, const DozensShape& shape);

    /// A share's places for x, and the steps of 64 columns in each.
    std::int64_t slots = 0, slot_steps = 0;
    /// A warp's places for weights, or zero if there is no room, and the tiles of 128 columns in each.
    std::int64_t stages = 0, stage_tiles = 0;
    std::int64_t bytes = 0;
};

/// The tokens that the tensor cores take.
inline std::int64_t dozens_width(const Product& product) { return round_up(product.tokens.max(), 8); }

/// The codes of the shapes that can do the work, best first. With a norm after it, any of them leaves parts.
std::vector<std::int64_t> dozens_shapes(const Product& product, bool then_normed);

}  // namespace quern::detail::nvidia
