// The loss of each row of logits x, against its class or its shares. row.cl says who takes which rows, but to
// FINISH, one group takes all of a row's pieces.
#include "lib/lanes.cl"

INLINE Real row_input(const Args* a, uint row, long column) { return VECTOR(X_TYPE, a->x, X_AT(row) + column); }
#define WANTS_EXPONENTIALS 0
#include "generic/rows/exponentials.cl"

// The sum of the shares, and of each share times its logit less the peak.
INLINE float2 weigh(const Args* a, const Row* row, float peak, local uchar* scratch) {
#if defined(SHARES_TYPE) && PHASE == FINISH
    float shares = 0, weighted = 0;
    FOR_EACH_PIECE {
        const float4 measure = PIECE_MEASURE;
        shares += measure.z, weighted += measure.w + measure.z * (measure.x - peak);
    }
    return (float2)(row_sum(shares, scratch), row_sum(weighted, scratch));
#elif defined(SHARES_TYPE)
    Real shares = 0, weighted = 0;
    FOR_EACH_COLUMN {
        const Real share = VECTOR(SHARES_TYPE, a->shares, SHARES_AT(row->number) + row->first + column);
        shares += share, weighted += share == 0.0f ? (Real)0 : share * (ROW_VALUE - peak);
    }
    return (float2)(row_sum(SUM_OF_LANES(shares), scratch), row_sum(SUM_OF_LANES(weighted), scratch));
#else
    if (PHASE == MEASURE || MEMBER != 0) return 0;
    const long target = LOAD(CLASSES_TYPE, 1, a->classes, CLASSES_AT(row->number));
    if (target >= 0 && target < a->columns)
        return (float2)(1, LOAD(X_TYPE, 1, a->x, X_AT(row->number) + target) - peak);
    REPORT_FAULT(target);
    return 0;
#endif
}

INLINE void cross_entropy(const Args* a, int group, int groups, local uchar* scratch) {
    Row row[1];
#if PHASE == FINISH
    row->number = group, row->is_spare = false;
    const float2 measure = merged_exponentials(a, row, scratch);
#else
    begin_row(a, group, row);
    const float2 measure = exponentials_of(a, row, scratch);
#endif
    const float2 weights = weigh(a, row, measure.x, scratch);
#if PHASE == MEASURE
    STORE_MEASURE((float4)(measure, weights));
#else
    if (MEMBER == 0 && !row->is_spare) STORE(f32, 1, a->y, row->number, weights.x * log(measure.y) - weights.y);
#endif
}
