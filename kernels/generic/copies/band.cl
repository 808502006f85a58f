// y is x where low <= column - row <= high in the last two axes, and FILLER elsewhere. An item computes vectors of
// LANES neighbouring values.
#include "lib/lanes.cl"

INLINE Real evaluate(const Args* a, Index i) {
    const long offset = (long)(i % a->columns) - (long)(i / a->columns % a->rows);
    if (offset + LANES <= a->low || offset > a->high) return FILLER;
    const Real x = VECTOR(X_TYPE, a->x, X_AT(i));
    // Only the lanes' own numbers are compared, and any type holds those exactly.
    const Real low = max(a->low - offset, 0L), high = min(a->high - offset, (long)LANES), lanes = TO_REAL(LANE_NUMBERS);
    return ((lanes >= low) & (lanes <= high)) ? x : FILLER;
}
#include "generic/elementwise/fill.cl"

INLINE void band(const Args* a, int group, int groups, local uchar* scratch) { fill(a, group); }
