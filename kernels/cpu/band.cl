// The band of generic/copies/band.cl, for an x whose rows are dense.
#include "cpu/runs.cl"

// It keeps the columns from `first` to `last`.
typedef struct {
    long start, first, last;
} Row;

INLINE Row begin_row(const Args* a, Index number) {
    const long diagonal = number % a->rows;
    return (Row){X_AT(number), diagonal + a->low, diagonal + a->high};
}

INLINE Real evaluate(const Args* a, const Row* row, long column, int count) {
    const long first = row->first - column, last = row->last - column;
    if (first >= LANES || last < 0) return FILLER;
    const Real x = RUN(X_TYPE, a->x, row->start + column), lanes = TO_REAL(LANE_NUMBERS);
    if (first <= 0 && last >= LANES) return x;
    return ((lanes >= (Real)first) & (lanes <= (Real)last)) ? x : FILLER;
}
#include "cpu/fill.cl"

INLINE void band_runs(const Args* a, int group, int groups, local uchar* scratch) { fill(a, group); }
