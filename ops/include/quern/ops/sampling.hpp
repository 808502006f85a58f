// Chooses tokens on the device, so that their logits need not reach the host.
#pragma once

#include "quern/ops/elementwise.hpp"

namespace quern {

/// Options of `sample_logits`, in the order in which they act, which is that of transformers. Each is a number, or an
/// f32 value with one for each row. Choices of equal probability stay or go together, and the likeliest always stay.
struct SampleOptions {
    /// Divides the logits. At 0 or below, the first greatest logit is chosen.
    Term temperature = 1;
    /// Keeps this many of the likeliest choices, or all if it is below 1.
    Term top_k = 0;
    /// Keeps the fewest choices that together have this probability.
    Term top_p = 1;
    /// Keeps the choices that have this share of the likeliest one's probability.
    Term min_p = 0;
};
/// For each row of the floats logits[..., n], the i32 index at which the running sum of the probabilities passes the
/// row's draw. `draws` is f32[...], and should be spread evenly over [0, 1), as by `random_uniform`. A logit of -inf is
/// never chosen. A row that has NaN or +inf, or only -inf, gives -1.
Value sample_logits(const Value& logits, const Value& draws, const SampleOptions& options = {},
                    Location where = Location::current());

}  // namespace quern
