// The softmax of generic/rows/softmax.cl. An item is a row. Its exponentials wait for their sum in local memory, or
// with KEPT_IN_Y in y itself, and the next row is fetched while they are made.
#include "cpu/runs.cl"
#include "lib/elementwise/transcendental.cl"

typedef struct {
    long start, mask_start;
    float slope;
} Row;

INLINE Row begin_row(const Args* a, Index number) {
    Row row = {X_AT(number), 0, 1};
#ifdef MASK_TYPE
    row.mask_start = MASK_AT(number);
#endif
#ifdef SLOPES_TYPE
    row.slope = LOAD(SLOPES_TYPE, 1, a->slopes, SLOPES_AT(number));
#endif
    return row;
}

INLINE Real scores_at(const Args* a, const Row* row, long column, int count) {
    Real scores = RUN(X_TYPE, a->x, row->start + column);
    if (SCALED) scores *= a->scale;
#ifdef MASK_TYPE
    scores += row->slope * (MASK_STEP ? RUN(MASK_TYPE, a->mask, row->mask_start + column)
                                      : REPEATED(MASK_TYPE, a->mask, row->mask_start));
#endif
    return scores;
}

// It starts above -inf, which keeps a row that is all -inf from subtracting infinities.
INLINE float peak_of(const Args* a, const Row* row) {
    Real peaks = -FLT_MAX;
    FOR_EACH_VECTOR(WHOLE_ROW) {
        const Real scores = scores_at(a, row, column, count);
        peaks = scores > peaks ? scores : peaks;
    }
    return MAX_OF_LANES(peaks);
}

#if KEPT_IN_Y
#define KEEP(value) STORE_RUN(y_start + column, false, value)
#define KEPT RUN(f32, a->y, y_start + column)
#else
#define KEPT_BITS (*(local Loose_int*)((local int*)scratch + column))
#define KEEP(value) (KEPT_BITS = to_f32(value))
#define KEPT from_f32(KEPT_BITS)
#endif

INLINE void softmax_runs(const Args* a, int group, int groups, local uchar* scratch) {
    const bool is_streamed = !KEPT_IN_Y && IS_STREAMED((long)a->items * a->columns);
    FOR_EACH_ITEM(number) {
        const Row row = begin_row(a, number);
        const long y_start = (long)number * a->columns;
        global const uchar* ahead = NEXT_ROW(number);
        const float peak = peak_of(a, &row);
        Real sums = 0;
        FOR_EACH_VECTOR(WHOLE_ROW) {
            FETCH_AHEAD(ahead, 1);
            const Real exponentials = exp_of_gap(scores_at(a, &row, column, count) - peak);
            sums += OR_PAST_END(exponentials, 0);
            KEEP(exponentials);
        }
        float sum = SUM_OF_LANES(sums);
#ifdef SINKS_TYPE
        // If this overflows, the sink takes all, as it should.
        sum += exp(LOAD(SINKS_TYPE, 1, a->sinks, SINKS_AT(number)) - peak);
#endif
        const float factor = sum == 0 ? 0 : 1 / sum;
        const Run run = RUN_OF_Y(y_start, 0, a->columns, is_streamed);
        FOR_EACH_VECTOR(run) {
            const Real y = KEPT * factor;
            STORE_RUN(y_start + column, is_streamed, y);
        }
    }
    END_STREAM();
}
