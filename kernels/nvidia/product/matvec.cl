// A product for one token, on sweep.cl. Every group prepares all of x for itself in local memory, which costs less than
// a launch would. If ROUNDED, x becomes pairs of bytes and the products are of integers; otherwise all is f32.
// With experts, each choice is such a product, with its own groups.
#pragma own Shared Sums Token Results keep_x has_blank begin_token watch_x prepare_x multiply keep_sums
#pragma own results_at store_results matvec
#define LOCAL_CODEBOOK 1
#include "nvidia/product/weights.cl"
#include "nvidia/product/early_operands.cl"
#include "nvidia/watch.cl"
#include "lib/product/activations.cl"
#if ROUNDED
#define TILE_SPACE local
#define EVERY_REST 1
#include "nvidia/product/int8.cl"
#endif

#define SPLIT_TILES TILES
#if ROUNDED
// Two steps give an item four columns of both halves of a block, and a warp two tiles.
#define X_STEPS (2 * CEIL_DIV(TILES, 2 * WARPS))
#define COLUMN_AT(step) ((step) / 2 * 8 * GROUP_SIZE + ITEM / 4 * 32 + (step) % 2 * 16 + ITEM % 4 * 4)
#else
#define X_STEPS CEIL_DIV(TILES, WARPS)
#define COLUMN_AT(step) (4 * ((step) * GROUP_SIZE + ITEM))
#endif
#define FOR_EACH_STEP UNROLL for (int step = 0, column = COLUMN_AT(0); step < X_STEPS; ++step, column = COLUMN_AT(step))
#if HAS_RESIDUAL
#include "nvidia/product/residual.cl"
#endif
// An RMS norm's factor can wait for the sums, so that no warp waits for it.
#define LATE_FACTOR (NORMED && !CENTERED && !HAS_NORM_BIAS)

typedef struct {
#if CODEBOOK_BYTES
    uint4 codebook[CODEBOOK_BYTES / 16];
#endif
#if ROUNDED
    RoundedTile tiles[CEIL_DIV(TILES, 2) * 2];
#else
    // The four groups of a tile lie side by side, so that a warp's reads never meet in a bank.
    float4 values[TILES][8][4];
#endif
    float means[WARPS], squares[WARPS];
    float2 sums[WARPS + GROUP_PAIRS][BAND_ROWS];
#if HAS_RESIDUAL
    Residual residual;
#endif
} Shared;
typedef float2 Sums;

INLINE void keep_x(local Shared* shared, const float4* x) {
    UNROLL for (int step = 0; step < X_STEPS; step += 1 + ROUNDED) {
        const int tile = COLUMN_AT(step) / 128;
#if ROUNDED
        if (tile < CEIL_DIV(TILES, 2) * 2) keep_rounded(&shared->tiles[tile], (float8)(x[step], x[step + 1]));
#else
        if (tile < TILES) shared->values[tile][RUN_AT(LANE)][GROUP_AT(LANE)] = x[step];
#endif
    }
}

// An item's part of x, and of a gain that need not wait.
typedef struct {
    float4 x[X_STEPS], gains[X_STEPS];
} Token;
#define HOLDS_GAIN (EARLY_GAIN && LATE_FACTOR)
#define WATCHED_X(column) load_watched4((global const float*)a->x + X_AT(0) + (column))

// What is asked for after the weights arrives only after them, so this comes first.
INLINE void begin_token(const Args* a, Token* token) {
    FOR_EACH_STEP token->x[step] = column < COLUMNS ? as_float(BLANK) : 0;
    if (WATCHES_X && IS_WATCHING) FOR_EACH_STEP if (column < COLUMNS) token->x[step] = WATCHED_X(column);
#if HOLDS_GAIN
    FOR_EACH_STEP token->gains[step] = FOUR_OF_VECTOR(GAIN_TYPE, a->gain, column);
#endif
}

INLINE bool has_blank(const float4* x) {
    bool found = false;
    FOR_EACH_STEP found |= is_blank4(x[step]);
    return found;
}

INLINE void watch_x(const Args* a, int place, float4* x) {
    if (WATCHES_X && CAN_WATCH) {
        WHILE_MISSING(has_blank(x)) FOR_EACH_STEP if (is_blank4(x[step])) x[step] = WATCHED_X(column);
    } else {
        FOR_EACH_STEP x[step] = load_x(a, X_AT(place), column);
    }
}

// Puts x in local memory.
INLINE void prepare_x(const Args* a, local Shared* shared, Token* token, int place, int group) {
    float4* x = token->x;
#if HAS_RESIDUAL
    Addends addends;
    load_addends(a, &addends);
#endif
    watch_x(a, place, x);
#if HAS_RESIDUAL
    add_residual(a, &shared->residual, &addends, x, group);
#endif
#if NORMED
    float mean = 0, squares = 0;
    if (CENTERED) {
        FOR_EACH_STEP mean += sum4(x[step]);
        mean = sum_over_group(mean, shared->means, WARPS) / COLUMNS;
    }
    FOR_EACH_STEP x[step] = centered(a, x[step], column, mean), squares += sum4(x[step] * x[step]);
    const float factor = LATE_FACTOR ? 1 : rsqrt(sum_over_group(squares, shared->squares, WARPS) / COLUMNS + a->eps);
    FOR_EACH_STEP x[step] = HOLDS_GAIN ? x[step] * token->gains[step] : normalized(a, x[step], column, factor);
    if (LATE_FACTOR) shared->squares[WARP] = sum_over_lanes(squares, 1, 32);
#endif
    keep_x(shared, x);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE Sums multiply(Sums before, const Cells* cells, local const Shared* shared, int tile) {
    float sums[2] = {before.x, before.y};
#if ROUNDED
    multiply_rounded(sums, cells, &shared->tiles[tile], true, true);
#elif defined(HALF_PAIR_UNIT)
    // The unit is applied to the sum, which saves a multiplication for each value.
    float dots[2] = {0, 0};
    UNROLL for (int i = 0; i < 8; ++i) {
        const float4 x = shared->values[tile][i][LANE % 4];
        const float each[4] = {x.x, x.y, x.z, x.w};
        UNROLL for (int j = 0; j < 4; ++j)
            UNROLL for (int band = 0; band < 2; ++band)
                dots[band] = fma(value_in_units(&cells->band[band], 4 * i + j), each[j], dots[band]);
    }
    UNROLL for (int band = 0; band < 2; ++band)
        sums[band] = fma(dots[band], HALF_PAIR_UNIT(&cells->band[band]), sums[band]);
#else
    UNROLL for (int i = 0; i < 8; ++i) {
        const float4 x = shared->values[tile][i][LANE % 4];
        UNROLL for (int band = 0; band < 2; ++band) {
            const float4 w = decode4(&cells->band[band], i);
            sums[band] = fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sums[band]))));
        }
    }
#endif
    return (Sums)(sums[0], sums[1]);
}

INLINE void keep_sums(local Shared* shared, uint slot, Sums sums) {
    shared->sums[slot][LANE / 4] = (float2)(sum_over_lanes(sums.x, 1, 4), sum_over_lanes(sums.y, 1, 4));
}

#include "nvidia/product/sweep.cl"

// An item finishes one row in both bands of a pair.
typedef struct {
    global uchar* y;
    // Negative past the last row.
    int rows[2];
    Operands operands[2];
} Results;

// Those of the group's item i. Their operands arrive while the sums are made.
INLINE Results results_at(const Args* a, const Sweep* sweep, uint place, uint i) {
    const Pair pair = locate_pair(a, sweep->first_pair + i / BAND_ROWS);
    Results results = {pair.y + (long)place * pair.rows * BYTES_OF(Y_TYPE)};
    UNROLL for (int band = 0; band < 2 - PAIRED; ++band) {
        const int row = pair.first_row[band] + i % BAND_ROWS;
        results.rows[band] = row < pair.rows ? row : -1;
        results.operands[band] = fetch_operands(&pair, place, min(row, pair.rows - 1), max(sweep->expert, 0));
    }
    return results;
}

INLINE void store_results(const Args* a, local const Shared* shared, const Results* results, uint i) {
    float2 sums = 0;
    FOR_EACH_SLOT(i / BAND_ROWS) sums += shared->sums[slot][i % BAND_ROWS];
#if LATE_FACTOR
    float4 squares = 0;
    UNROLL for (int part = 0; part < WARPS / 4; ++part) squares += ((local const float4*)shared->squares)[part];
    sums *= rsqrt(sum4(squares) * (1.0f / COLUMNS) + a->eps);
#endif
    UNROLL for (int band = 0; band < 2 - PAIRED; ++band) {
        const float result = epilogue_with(results->operands[band], band == 0 ? sums.x : sums.y, sums.y);
        if (results->rows[band] >= 0) STORE(Y_TYPE, 1, results->y, results->rows[band], result);
    }
}

INLINE void matvec(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const uint runs = CEIL_DIV((uint)a->pairs, GROUP_PAIRS), place = ROUTED ? group / runs : 0;
    const uint first_pair = (group - place * runs) * GROUP_PAIRS;
    const uint pairs = min((uint)GROUP_PAIRS, a->pairs - first_pair);
    Token token;
    begin_token(a, &token);
    Sweep sweep;
    begin_sweep(&sweep, a, shared, place, first_pair, pairs, 0);
#if HAS_RESIDUAL
    prefetch_branch_gain(a);
#endif
    if (!ROUTED) AWAIT_UNWATCHED();
    Results results = {0};
    if (ITEM < pairs * BAND_ROWS) results = results_at(a, &sweep, place, ITEM);
    prepare_x(a, shared, &token, place, group);
    PREFETCH_WEIGHTS(group);
    finish_sweep(&sweep, a, shared);
#pragma unroll 1
    for (uint i = ITEM; i < pairs * BAND_ROWS; i += GROUP_SIZE) {
        if (GROUP_PAIRS * BAND_ROWS > GROUP_SIZE && i >= GROUP_SIZE) results = results_at(a, &sweep, place, i);
        store_results(a, shared, &results, i);
        if (GROUP_PAIRS * BAND_ROWS <= GROUP_SIZE) break;
    }
}
