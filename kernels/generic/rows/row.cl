// Several passes over one row. The including file defines `row_input(a, row, column)` first. See
// ops/src/families/generic/rows/rows.hpp.
//
// A group takes a WHOLE row, or several short ones with a TEAM of items for each. A long row is cut into pieces, with a
// group for each, and takes two launches: one to MEASURE the pieces, and one to merge the measures and FINISH.
// Where a WAITS_FILE lets groups wait for each other, one launch does BOTH.
//
// With COLUMN_STEPS, each item keeps its vectors in registers; otherwise every pass loads them again.
// The first LOCAL_STEPS of them lie in local memory instead, so that more groups fit a compute unit.
#pragma own Row begin_row begin_next_piece row_sum row_max
#include "lib/rows/reduce.cl"

#define WHOLE 0
#define MEASURE 1
#define FINISH 2
#define BOTH 3
#include WAITS_FILE

#ifdef TEAM
#define ROW_REDUCE(value, combine) TEAM_REDUCE(value, combine, (local float*)scratch + (ITEM - MEMBER), TEAM, MEMBER, 1)
#else
#define TEAM GROUP_SIZE
#endif
#ifndef ROW_REDUCE
#define ROW_REDUCE(value, combine) GROUP_REDUCE(value, combine, (local float*)scratch)
#endif
#ifndef LOCAL_STEPS
#define LOCAL_STEPS 0
#endif
#define MEMBER (TEAM == GROUP_SIZE ? ITEM : ITEM & (TEAM - 1))

// A row, or a piece of one.
typedef struct {
    uint number;
    long first;
    int count;
    // A team past the last row works on that one again, for the barriers' sake, and stores nothing.
    bool is_spare;
    Real kept[COLUMN_STEPS + 1];
    local Real* stashed;
#if PHASE == BOTH
    // The measure of the piece that has this item's number.
    float2 exchanged;
#endif
} Row;

// These act on a `const Row* row`. Columns count from its first.
#if COLUMN_STEPS
#define FOR_EACH_STEP \
    UNROLL for (int step = 0, column = MEMBER * LANES; step < COLUMN_STEPS; ++step, column += TEAM * LANES)
#define FOR_EACH_COLUMN FOR_EACH_STEP if (column < row->count)
#define ROW_VALUE (step < LOCAL_STEPS ? row->stashed[step * GROUP_SIZE] : row->kept[step])
#define KEEP(value) (step < LOCAL_STEPS ? (row->stashed[step * GROUP_SIZE] = (value)) : (row->kept[step] = (value)))
#else
#define FOR_EACH_COLUMN for (int column = MEMBER * LANES; column < row->count; column += TEAM * LANES)
#define ROW_VALUE row_input(a, row->number, row->first + column)
#endif
#define STORE_IN_ROW(value) STORE(Y_TYPE, LANES, a->y, (long)row->number * a->columns + row->first + column, value)

#if PHASE == BOTH
#define PIECE_MEASURE ((float4)(row->exchanged, 0, 0))
#else
#define PIECE_MEASURE ((global float4*)a->measures)[(long)row->number * a->pieces + piece]
#endif
#if PHASE != WHOLE
#define FOR_EACH_PIECE for (int piece = ITEM; piece < a->pieces; piece += GROUP_SIZE)
#define STORE_MEASURE(measure) if (ITEM == 0) ((global float4*)a->measures)[group] = (measure)
#define COLUMNS_OF(piece) (int)min((long)a->piece_columns, a->columns - (long)(piece) * a->piece_columns)
#endif

INLINE void begin_row(const Args* a, int group, Row* row) {
#if PHASE == WHOLE
    const uint number = (uint)group * (GROUP_SIZE / TEAM) + (TEAM == GROUP_SIZE ? 0 : (uint)ITEM / TEAM);
    row->is_spare = TEAM < GROUP_SIZE && number >= a->rows;
    row->number = row->is_spare ? a->rows - 1 : number;
    row->first = 0;
    row->count = a->columns;
#else
    row->is_spare = false;
    row->number = group / a->pieces;
    row->first = (long)(group % a->pieces) * a->piece_columns;
    row->count = COLUMNS_OF(group % a->pieces);
#endif
#if COLUMN_STEPS
    // With no branch between them, the loads are all on their way at once.
#define LOADED(column) row_input(a, row->number, row->first + min(column, row->count - LANES))
#if LOCAL_STEPS
    FOR_EACH_STEP if (step < LOCAL_STEPS) row->kept[step] = LOADED(column);
    FOR_EACH_STEP if (step < LOCAL_STEPS) KEEP(row->kept[step]);
    // Or the compiler would hold all the steps in registers after all.
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    FOR_EACH_STEP if (step >= LOCAL_STEPS) row->kept[step] = LOADED(column);
#endif
}

#if PHASE == BOTH
// Returns the number of the piece, among those of all rows.
INLINE int begin_next_piece(const Args* a, int groups, Row* row, local uchar* scratch) {
    const int piece = take_piece(a, groups, scratch);
    row->stashed = (local Real*)(scratch + 4 * GROUP_SIZE) + ITEM;
    begin_row(a, piece, row);
    return piece;
}
#endif

INLINE float row_sum(float sum, local uchar* scratch) {
    ROW_REDUCE(sum, ADD)
    return sum;
}

INLINE float row_max(float peak, local uchar* scratch) {
    ROW_REDUCE(peak, fmax)
    return peak;
}
