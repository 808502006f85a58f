// A product for one token, on sweep.cl. Every group prepares all of x for itself in local memory, which costs less than
// a launch would. If ROUNDED, x becomes pairs of bytes and the products are dp4a; otherwise all is f32.
// With experts, each choice is such a product, with its own groups.
#pragma own Shared Sums keep_x prepare_x multiply keep_sums matvec
#define LOCAL_CODEBOOK 1
#include "nvidia/product/weights.cl"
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

INLINE void keep_x(local Shared* shared, const float4 x[X_STEPS]) {
    UNROLL for (int step = 0; step < X_STEPS; step += 1 + ROUNDED) {
        const int tile = COLUMN_AT(step) / 128;
#if ROUNDED
        if (tile < CEIL_DIV(TILES, 2) * 2) keep_rounded(&shared->tiles[tile], (float8)(x[step], x[step + 1]));
#else
        if (tile < TILES) shared->values[tile][RUN_AT(LANE)][GROUP_AT(LANE)] = x[step];
#endif
    }
}

INLINE void prepare_x(const Args* a, local Shared* shared, int token, uint first_tile) {
    float4 x[X_STEPS];
    FOR_EACH_STEP x[step] = load_x(a, X_AT(token), column);
#if HAS_RESIDUAL
    add_residual(a, &shared->residual, x);
#endif
#if NORMED
    float mean = 0, squares = 0;
    if (CENTERED) {
        FOR_EACH_STEP mean += sum4(x[step]);
        mean = sum_over_group(mean, shared->means, WARPS) / COLUMNS;
    }
    FOR_EACH_STEP x[step] = centered(a, x[step], column, mean), squares += sum4(x[step] * x[step]);
    const float factor = LATE_FACTOR ? 1 : rsqrt(sum_over_group(squares, shared->squares, WARPS) / COLUMNS + a->eps);
    FOR_EACH_STEP x[step] = normalized(a, x[step], column, factor);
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

INLINE void matvec(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const uint runs = CEIL_DIV((uint)a->pairs, GROUP_PAIRS), token = ROUTED ? group / runs : 0;
    const uint first_pair = (group - token * runs) * GROUP_PAIRS;
    const uint pairs = min((uint)GROUP_PAIRS, a->pairs - first_pair);
#if HAS_RESIDUAL
    begin_residual(a, &shared->residual, group);
#endif
    sweep(a, shared, token, first_pair, pairs, 0);

    float factor = 1;
#if LATE_FACTOR
    factor = rsqrt(sum_over_lanes(shared->squares[LANE % WARPS], 1, WARPS) / COLUMNS + a->eps);
#endif
    for (uint i = ITEM; i < pairs * BAND_ROWS; i += GROUP_SIZE) {
        const uint p = i / BAND_ROWS, row = i % BAND_ROWS;
        float2 sum = 0;
        FOR_EACH_SLOT(p) sum += shared->sums[slot][row];
        const Pair pair = locate_pair(a, first_pair + p);
        store_pair(&pair, token, row, sum.x * factor, sum.y * factor);
    }
}
