// softmax(x * scale + slope * mask), where a sink takes a share of each row. row.cl says who takes which rows.
#include "lib/lanes.cl"

INLINE Real row_input(const Args* a, uint row, long column) {
    const Real scaled = VECTOR(X_TYPE, a->x, X_AT(row) + column) * a->scale;
#ifdef MASK_TYPE
    const long start = MASK_AT(row);
    Real mask = MASK_STEP ? VECTOR(MASK_TYPE, a->mask, start + column) : REPEATED(MASK_TYPE, a->mask, start);
#ifdef SLOPES_TYPE
    mask *= LOAD(SLOPES_TYPE, 1, a->slopes, SLOPES_AT(row));
#endif
    return scaled + mask;
#else
    return scaled;
#endif
}
#define WANTS_EXPONENTIALS 1
#include "generic/rows/exponentials.cl"

INLINE void softmax(const Args* a, int group, int groups, local uchar* scratch) {
    Row row[1];
#if PHASE == BOTH
    group = begin_next_piece(a, groups, row, scratch);
#else
    begin_row(a, group, row);
#endif
#if PHASE == FINISH
    float2 measure = merged_exponentials(a, row, scratch);
#else
    float2 measure = exponentials_of(a, row, scratch);
#endif
#if PHASE == BOTH
    const float own_peak = measure.x;
    row->exchanged = exchange_measures(a, group, row->number, measure);
    measure = merged_exponentials(a, row, scratch);
#endif
#if PHASE == MEASURE
    STORE_MEASURE((float4)(measure, 0, 0));
#else
#ifdef SINKS_TYPE
    // If this overflows, the sink takes all, as it should.
    measure.y += exp(LOAD(SINKS_TYPE, 1, a->sinks, SINKS_AT(row->number)) - measure.x);
#endif
    float factor = measure.y == 0 ? 0 : 1 / measure.y;
#if PHASE == BOTH && KEEPS_EXPONENTIALS
    factor *= exp(own_peak - measure.x);
#endif
    if (row->is_spare) return;
    FOR_EACH_COLUMN {
        const Real y = (KEEPS_EXPONENTIALS ? ROW_VALUE : exp_of_gap(ROW_VALUE - measure.x)) * factor;
        STORE_IN_ROW(y);
    }
#endif
#if PHASE == BOTH
    leave_row(a, row->number);
#endif
}
