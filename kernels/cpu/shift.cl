// Pads or rolls x, whose rows are dense, into y.
#include "cpu/runs.cl"
#include "lib/shifted.cl"

typedef struct {
    long start;
    bool inside;
} Row;

INLINE Row begin_row(const Args* a, Index rest) {
    long start = 0;
    bool inside = true;
    OUTER_AXES
    return (Row){start, inside};
}

INLINE Real evaluate(const Args* a, const Row* row, long column, int count) {
    const long first = column - a->before0 + (MODE == WRAP && column < a->before0 ? a->extent0 : 0);
    if (MODE == CONSTANT && (!row->inside || first + count <= 0 || first >= a->extent0)) return FILLER;
    if (first >= 0 && first + count <= a->extent0) return RUN(X_TYPE, a->x, row->start + first);

    volatile Real values = FILLER;
    NO_UNROLL for (int i = 0; i < count; ++i) {
        const Position source = source_of(column + i, a->before0, a->extent0);
        if (source >= 0) ((volatile SCALAR*)&values)[i] = LOAD(X_TYPE, 1, a->x, row->start + source);
    }
    return values;
}
#include "cpu/fill.cl"

INLINE void shift_runs(const Args* a, int group, int groups, local uchar* scratch) { fill(a, group); }
