// What softmax and cross entropy need of a row: its peak, and the sum of exp(value - peak). A peak starts above -inf,
// which keeps a row that is all -inf from subtracting infinities.
#include "lib/elementwise/transcendental.cl"
#include "generic/rows/row.cl"

// A kernel that WANTS_EXPONENTIALS finds them in place of the values, if those are in registers from first to last.
#define KEEPS_EXPONENTIALS (WANTS_EXPONENTIALS && (PHASE == WHOLE || PHASE == BOTH) && COLUMN_STEPS)

#if PHASE == FINISH || PHASE == BOTH
INLINE float2 merged_exponentials(const Args* a, const Row* row, local uchar* scratch) {
    float peak = -FLT_MAX, sum = 0;
    FOR_EACH_PIECE peak = fmax(peak, PIECE_MEASURE.x);
    peak = row_max(peak, scratch);
    FOR_EACH_PIECE sum += PIECE_MEASURE.y * exp(PIECE_MEASURE.x - peak);
    return (float2)(peak, row_sum(sum, scratch));
}
#endif
#if PHASE != FINISH
INLINE float2 exponentials_of(const Args* a, Row* row, local uchar* scratch) {
    Real peaks = -FLT_MAX, sums = 0;
    FOR_EACH_COLUMN peaks = fmax(peaks, ROW_VALUE);
    const float peak = row_max(MAX_OF_LANES(peaks), scratch);
    FOR_EACH_COLUMN {
        const Real exponential = exp_of_gap(ROW_VALUE - peak);
        sums += exponential;
#if KEEPS_EXPONENTIALS
        KEEP(exponential);
#endif
    }
    return (float2)(peak, row_sum(SUM_OF_LANES(sums), scratch));
}
#endif
