// Where a product's weights come from and where its results go.
//
// Work is dealt out in pairs of bands of BAND_ROWS rows. A pair is two neighbouring bands of one weight, or if PAIRED,
// the same band of two weights whose products meet in the EPILOGUE. The pairs of up to three OUTPUTS are numbered
// one after another.
#pragma own Pair pick_address pick_count locate_pair move_to_expert route_pair readable_row
#pragma own epilogue store_result store_pair
#include "formats/matrix.cl"
#include "lib/elementwise/functions.cl"
#include "lib/product/routes.cl"
#include "lib/ragged.cl"

#define PAIR_ROWS (PAIRED ? BAND_ROWS : 2 * BAND_ROWS)

typedef struct {
    global const uchar* matrix[2];
    // The second band, and the end of either, may lie past the last row.
    int first_row[2];
    int rows;
    global uchar* y;
    global const uchar* operands[OPERANDS + 1];
#if ROUTE_TOKENS > 1
    global const int* routes;
#endif
#if EXPERT_OPERANDS
    global const uchar* ids;
    int experts, expert;
#endif
    global const uchar* codebook;
} Pair;

// PoCL 5 loses a value at a barrier if branches chose it, so these load all three and select.
INLINE global uchar* pick_address(int output, global uchar* first, global uchar* second, global uchar* third) {
    return output == 0 ? first : output == 1 ? second : third;
}
INLINE int pick_count(int output, int first, int second, int third) {
    return output == 0 ? first : output == 1 ? second : third;
}
#if OUTPUTS == 1
#define OF_OUTPUT(pick, name) a->name##0
#elif OUTPUTS == 2
#define OF_OUTPUT(pick, name) pick(output, a->name##0, a->name##1, a->name##1)
#else
#define OF_OUTPUT(pick, name) pick(output, a->name##0, a->name##1, a->name##2)
#endif

INLINE Pair locate_pair(const Args* a, int index) {
#if OUTPUTS > 1
    const int second = CEIL_DIV((uint)a->rows0, PAIR_ROWS), third = second + CEIL_DIV((uint)a->rows1, PAIR_ROWS);
    const int output = (index >= second) + (OUTPUTS > 2 && index >= third);
    index -= pick_count(output, 0, second, third);
#endif
    Pair pair;
    pair.matrix[0] = pair.matrix[1] = OF_OUTPUT(pick_address, w);
#if PAIRED
    pair.matrix[1] = a->w1;
#endif
    pair.codebook = a->w0 - CODEBOOK_BYTES;
    pair.first_row[0] = index * PAIR_ROWS;
    pair.first_row[1] = index * PAIR_ROWS + (PAIRED ? 0 : BAND_ROWS);
    pair.rows = OF_OUTPUT(pick_count, rows);
    pair.y = OF_OUTPUT(pick_address, y);
#if OPERANDS > 0
    pair.operands[0] = OF_OUTPUT(pick_address, operand0_);
#endif
#if OPERANDS > 1
    pair.operands[1] = OF_OUTPUT(pick_address, operand1_);
#endif
#if OPERANDS > 2
    pair.operands[2] = OF_OUTPUT(pick_address, operand2_);
#endif
#if OPERANDS > 3
    pair.operands[3] = OF_OUTPUT(pick_address, operand3_);
#endif
#if OPERANDS > 4
    pair.operands[4] = OF_OUTPUT(pick_address, operand4_);
#endif
#if ROUTE_TOKENS > 1
    pair.routes = (global const int*)a->routes;
#endif
#if EXPERT_OPERANDS
    pair.ids = a->ids, pair.experts = a->experts;
#endif
    return pair;
}

INLINE void move_to_expert(const Args* a, Pair* pair, int expert) {
#if EXPERT_OPERANDS && PAIR_KNOWS_EXPERT
    pair->expert = expert;
#endif
#if ROUTED && TILE_ROWS
    UNROLL for (int band = 0; band < 2; ++band) pair->matrix[band] += max(expert, 0) * (long)a->expert_bytes;
#endif
}

// For `mul_mat_id`, moves a pair to the expert of a token's tile. If there is none, the tile needs no work.
INLINE bool route_pair(const Args* a, Pair* pair, int token) {
    const int expert = expert_at(a, token);
    move_to_expert(a, pair, expert);
    return expert >= 0;
}

// Row `row` of a band, or the weight's last row if that is past it, so that it is always safe to read.
INLINE uint readable_row(const Pair* pair, int band, int row) {
    return min(pair->first_row[band] + row, pair->rows - 1);
}

#define ROW_OPERAND(k, type) LOAD_SOME(type, pair->operands[k], row, pair->rows - row)
#define FULL_OPERAND(k, type) LOAD_SOME(type, pair->operands[k], token * pair->rows + row, pair->rows - row)
#if PAIR_KNOWS_EXPERT
#define RESULT_EXPERT ((long)pair->expert)
#else
// A bad id has been reported, and need only be safe.
#define RESULT_EXPERT clamp((long)LOAD(IDS_TYPE, 1, pair->ids, token), 0L, pair->experts - 1L)
#endif
#define EXPERT_OPERAND(k, type) LOAD_SOME(type, pair->operands[k], RESULT_EXPERT * pair->rows + row, pair->rows - row)
// One value serves a whole row. `place` is 0, `token` or RESULT_EXPERT.
#define SINGLE_OPERAND(k, type, place) REPEATED(type, pair->operands[k], place)
INLINE Real epilogue(const Pair* pair, long token, int row, Real first, Real second) { EPILOGUE }

INLINE void store_result(const Pair* pair, long token, int row, Real first, Real second) {
#if ROUTE_TOKENS > 1
    token = pair->routes[token];
    if (token < 0) return;
#endif
    if (row >= pair->rows) return;
    const Real result = epilogue(pair, token, row, first, second);
    STORE_SOME(Y_TYPE, pair->y, token * pair->rows + row, pair->rows - row, result);
}

// Finishes the products of one token with row `row` of both bands, and with LANES, the rows after it.
INLINE void store_pair(const Pair* pair, long token, int row, Real first, Real second) {
    store_result(pair, token, pair->first_row[0] + row, first, second);
    if (!PAIRED) store_result(pair, token, pair->first_row[1] + row, second, second);
}
