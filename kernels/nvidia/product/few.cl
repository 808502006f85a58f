// A product for up to eight tokens, on sweep.cl and tensor cores. SPLITS groups share the columns of a run of pairs, so
// that each has little of x to fetch, and the last of them to finish adds up their sums in a fixed order. A group
// rounds its part of x to 16 bits, with a power-of-two scale for each token and tile.
// With TOKEN_TILES, each eight tokens, or choices of an expert, are such a product, with its own groups.
#pragma own Sums HalfTile Shared Part moments_of keep_x prepare_x multiply keep_sums group_sums few
#define LOCAL_CODEBOOK 1
#include "nvidia/product/weights.cl"
#include "nvidia/halves.cl"
#include "lib/product/activations.cl"

#define SPLIT_TILES CEIL_DIV(TILES, SPLITS)
#define TOKEN_WARPS (WARPS / 8)
#define X_STEPS CEIL_DIV(SPLIT_TILES, TOKEN_WARPS)
// How many of its loads of x a lane has under way at once.
#define X_BATCH 16
// An RMS norm's factor can wait for the sums, so that no group needs all of x.
#if NORMED && !CENTERED && !HAS_NORM_BIAS
#define LATE_FACTOR 1
#else
#define LATE_FACTOR 0
#endif
#define PACK JOIN(pack_, HALF_TYPE)

// Lane 4r + p has row r of the first band for tokens 2p and 2p + 1, and then the same of the second band.
typedef float4 Sums;

typedef struct {
    // Lane 4t + g multiplies with group g of token t, eight values at a time. The padding spreads writes over banks.
    uint4 values[4][32 + 2];
    float scales[8];
} HalfTile;

typedef struct {
#if CODEBOOK_BYTES
    uint4 codebook[CODEBOOK_BYTES / 16];
#endif
    HalfTile tiles[SPLIT_TILES];
    Sums sums[WARPS + GROUP_PAIRS][32];
    float squares[TOKEN_WARPS][8];
    int arrival;
} Shared;

// What a group leaves for the last of its split.
typedef struct {
    Sums sums[GROUP_PAIRS][32];
    float2 squares[4];
} Part;

#if NORMED
// A token's mean, and 1 / sqrt(variance + eps), which one warp finds alone.
INLINE float2 moments_of(const Args* a, long start) {
    float mean = 0, squares = 0;
    if (CENTERED) {
        for (int column = 4 * LANE; column < COLUMNS; column += 128) mean += sum4(load_x(a, start, column));
        mean = sum_over_lanes(mean, 1, 32) / COLUMNS;
    }
    for (int column = 4 * LANE; column < COLUMNS; column += 128) {
        const float4 x = centered(a, load_x(a, start, column), column, mean);
        squares += sum4(x * x);
    }
    return (float2)(mean, rsqrt(sum_over_lanes(squares, 1, 32) / COLUMNS + a->eps));
}
#endif

INLINE void keep_x(local HalfTile* tile, int token, float4 x) {
    const float scale = f16_scale_for(greatest_over_warp(greatest4(fabs(x))));
    x *= scale;
    ((local uint2*)&tile->values[RUN_AT(LANE) / 2][4 * token + GROUP_AT(LANE)])[LANE % 2] =
        (uint2)(PACK(x.x, x.y), PACK(x.z, x.w));
    if (LANE == 0) tile->scales[token] = inverse_of_power(scale);
}

// The places of absent tokens stay as they are, since a token's values reach only its own sums.
INLINE void prepare_x(const Args* a, local Shared* shared, int first_token, uint first_tile) {
#define FOR_EACH_STEP                                                                                           \
    UNROLL for (int i = 0, tile = step * TOKEN_WARPS + WARP / 8, column = (first_tile + tile) * 128 + 4 * LANE; \
                i < X_BATCH; ++i, tile += TOKEN_WARPS, column += 128 * TOKEN_WARPS)
    const int token = WARP % 8;
    if (first_token + token < TOKENS_END(first_token)) {
        const long start = X_AT(first_token + token);
        float squares = 0;
#if NORMED
        const float2 moments = LATE_FACTOR ? (float2)(0, 1) : moments_of(a, start);
#endif
#pragma unroll 1
        for (int step = 0; step < X_STEPS; step += X_BATCH) {
            float4 x[X_BATCH];
            FOR_EACH_STEP x[i] = tile < SPLIT_TILES ? load_x(a, start, column) : (float4)0.0f;
#if NORMED
            FOR_EACH_STEP {
                squares += sum4(x[i] * x[i]);
                x[i] = normalized(a, centered(a, x[i], column, moments.x), column, moments.y);
            }
#endif
            FOR_EACH_STEP if (tile < SPLIT_TILES) keep_x(&shared->tiles[tile], token, x[i]);
        }
        if (LATE_FACTOR) shared->squares[WARP / 8][token] = sum_over_lanes(squares, 1, 32);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE Sums multiply(Sums sums, const Cells* cells, local const Shared* shared, int tile) {
    float products[4] = {0, 0, 0, 0};
    UNROLL for (int i = 0; i < 4; ++i) {
        const uint4 x = shared->tiles[tile].values[i][LANE];
        const uint4 first = decode_fragment(cells, 2 * i), second = decode_fragment(cells, 2 * i + 1);
        MMA(HALF_NAME, products, first, x.x, x.y);
        MMA(HALF_NAME, products, second, x.z, x.w);
    }
    const float2 scales = ((local const float2*)shared->tiles[tile].scales)[LANE % 4];
    return sums + (Sums)(products[0], products[1], products[2], products[3]) * scales.xyxy;
}

INLINE void keep_sums(local Shared* shared, uint slot, Sums sums) { shared->sums[slot][LANE] = sums; }

#include "nvidia/product/sweep.cl"

INLINE Sums group_sums(local const Shared* shared, uint p) {
    Sums sums = 0;
    FOR_EACH_SLOT(p) sums += shared->sums[slot][LANE];
    return sums;
}

INLINE void few(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const uint run = (uint)group / SPLITS, split = (uint)group % SPLITS;
    const uint runs = CEIL_DIV((uint)a->pairs, GROUP_PAIRS), token_tile = TOKEN_TILES ? run / runs : 0;
    const int first_token = 8 * token_tile;
    if (expert_at(a, first_token) < 0) return;
    const uint first_pair = (run - token_tile * runs) * GROUP_PAIRS;
    const uint pairs = min((uint)GROUP_PAIRS, a->pairs - first_pair);
    Sweep sweep;
    begin_sweep(&sweep, a, shared, first_token, first_pair, pairs, split * SPLIT_TILES);
    if (!ROUTED) AWAIT_INPUTS();
    prepare_x(a, shared, first_token, split * SPLIT_TILES);
    finish_sweep(&sweep, a, shared);

    float2 squares = 0;
    if (LATE_FACTOR)
        UNROLL for (int i = 0; i < TOKEN_WARPS; ++i) squares += ((local const float2*)shared->squares[i])[LANE % 4];
#if SPLITS > 1
    global Part* parts = (global Part*)a->parts + run * SPLITS;
    for (uint p = WARP; p < pairs; p += WARPS) parts[split].sums[p][LANE] = group_sums(shared, p);
    if (LATE_FACTOR && ITEM < 4) parts[split].squares[ITEM] = squares;
    if (!is_last_to_arrive((global int*)a->arrivals + run, SPLITS, &shared->arrival)) return;
    squares = 0;
    if (LATE_FACTOR)
        UNROLL for (int other = 0; other < SPLITS; ++other) squares += parts[other].squares[LANE % 4];
#endif

    for (uint p = WARP; p < pairs; p += WARPS) {
#if SPLITS > 1
        Sums sums = 0;
        UNROLL for (int other = 0; other < SPLITS; ++other) sums += parts[other].sums[p][LANE];
#else
        Sums sums = group_sums(shared, p);
#endif
#if LATE_FACTOR
        sums *= rsqrt(squares / COLUMNS + a->eps).xyxy;
#endif
        const Pair pair = locate_pair(a, first_pair + p);
        const int token = first_token + LANE % 4 * 2;
        if (token < a->tokens) store_pair(&pair, token, LANE / 4, sums.x, sums.z);
        if (token + 1 < a->tokens) store_pair(&pair, token + 1, LANE / 4, sums.y, sums.w);
    }
}
