// Ways to tell a model of positions, other than `rope`.
#pragma once

#include "quern/value.hpp"

namespace quern {

/// Options of `alibi`.
struct AlibiOptions {
    /// With a power of two of heads, their slopes fall by equal ratios to 2 to the minus this.
    float max_bias = 8;
};
/// Adds its head's slope times its key's number to each of scores[..., heads, queries, keys]. After a causal softmax,
/// that is the same as a penalty for distance.
Value alibi(const Value& scores, const AlibiOptions& options = {}, Location where = Location::current());

/// Options of `timestep_embedding`.
struct TimestepEmbeddingOptions {
    /// The frequencies fall from 1 toward 1 / max_period.
    float max_period = 10000;
};
/// Adds a last axis of `width` f32 values: cosines of the steps at falling frequencies, then sines, and a zero if the
/// width is odd.
Value timestep_embedding(const Value& steps, int width, const TimestepEmbeddingOptions& options = {},
                         Location where = Location::current());

/// From table[2 * n - 1, width], the f32[n, n, width] whose row [query, key] is table[query - key + n - 1].
Value get_rel_pos(const Value& table, Location where = Location::current());
/// Segment Anything's bias for scores[..., queries, keys], where both are an image's pixels. `across` and `down` are
/// [..., query rows, query columns, n], with a term for each column of keys and for each row.
Value add_rel_pos(const Value& scores, const Value& across, const Value& down, Location where = Location::current());

}  // namespace quern
