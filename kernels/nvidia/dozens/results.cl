// From a token's sums to its results, four at a time. The sums lie pair by pair, eight for each band. A `place` counts
// the results of all pairs, and is a multiple of four.
#pragma own Four four_at value_of one_result four_results store_four
// The operands were rounded, so an activation need not be right to the last digits.
#define ROUGH_FUNCTIONS 1
#define rough_exp2 power_of_two
#define rough_inverse approximate_inverse
#include "lib/lanes.cl"
#include "lib/product/pairs.cl"
#include "nvidia/dozens/store_woven.cl"

// Where the first sums for a place lie. If PAIRED, the second ones are eight further.
#define SUMS_AT(place) ((uint)(place) / PAIR_ROWS * 16 + (uint)(place) % PAIR_ROWS)

typedef struct {
    Pair pair;
    int row;
} Four;

INLINE Four four_at(const Args* a, uint place) {
    Four four = {locate_pair(a, place / PAIR_ROWS)};
    four.row = four.pair.first_row[0] + place % PAIR_ROWS;
    return four;
}

INLINE float value_of(float4 v, int i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }

#if WHOLE_LANES
// The four results share one load of each operand.
#undef ROW_OPERAND
#undef FULL_OPERAND
#define ROW_OPERAND(k, type) value_of(LOAD(type, 4, pair->operands[k], row), i)
#define FULL_OPERAND(k, type) value_of(LOAD(type, 4, pair->operands[k], token * pair->rows + row), i)
INLINE float one_result(const Pair* pair, long token, int row, int i, float first, float second) {
    row = min(row, pair->rows - 4);
    EPILOGUE
}
#else
INLINE float one_result(const Pair* pair, long token, int row, int i, float first, float second) {
    return epilogue(pair, token, min(row + i, pair->rows - 1), first, second);
}
#endif

INLINE float4 four_results(const Four* four, int token, float4 first, float4 second) {
#define RESULT(i) one_result(&four->pair, token, four->row, i, value_of(first, i), value_of(second, i))
    return (float4)(RESULT(0), RESULT(1), RESULT(2), RESULT(3));
}

// All lanes of the warp must call it. What pads a woven row must be zeros.
INLINE void store_four(const Args* a, const Four* four, int token, float4 y, bool is_wanted) {
    const int rows = four->pair.rows;
    const long at = (long)token * rows + four->row;
#if Y_PLAIN && WHOLE_LANES
    if (is_wanted && four->row < rows) STORE(Y_TYPE, 4, four->pair.y, at, y);
#elif Y_PLAIN
    UNROLL for (int i = 0; i < 4; ++i)
        if (is_wanted && four->row + i < rows) STORE(Y_TYPE, 1, four->pair.y, at + i, value_of(y, i));
#endif
#if Y_WOVEN
    store_woven(a, token, four->row, y, is_wanted && four->row < CEIL_DIV(rows, 128) * 128);
#endif
}
