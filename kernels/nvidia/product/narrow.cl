// A product of many tokens with a weight of few rows, such as a router, in one launch and with the error of f32. A
// group norms TOKENS tokens into local memory, and multiplies them by GROUP_PAIRS pairs of bands. The SHARES warps of a
// pair take its tiles in turns, and their sums are added up in a fixed order.
#include "nvidia/product/weights.cl"
#include "nvidia/tf32.cl"
#include "lib/product/activations.cl"

#define SHARES (WARPS / GROUP_PAIRS)
#define EIGHTS (TOKENS / 8)
// The items that load a token, and the vectors that each has.
#define TEAM (GROUP_SIZE / TOKENS)
#define STEPS CEIL_DIV(32 * TILES, TEAM)

// Spare vectors keep the four groups of a tile, and those of the next token, in different banks.
#define HELD_AT(column) ((column) / 4 + (column) / 32)
typedef struct {
    union {
        float4 x[TOKENS][HELD_AT(128 * (TILES | 1))];
        float4 sums[SHARES][EIGHTS][GROUP_PAIRS][32];
    } held;
    float slots[2][WARPS];
} Scratch;

// They come from far away, while the tokens are loaded.
INLINE void prefetch_weights(const Args* a, const Slabs* slabs, int share) {
    for (int at = 128 * (32 * share + LANE); at < SLAB_BYTES(COLUMNS); at += 128 * 32 * SHARES)
        prefetch_to_l2(slabs->band[0] + at), prefetch_to_l2(slabs->band[1] + at);
#ifdef GAIN_TYPE
    if (32 * ITEM < COLUMNS) prefetch_to_l2(a->gain + 32 * ITEM * BYTES_OF(GAIN_TYPE));
#endif
}

INLINE void hold_tokens(const Args* a, local Scratch* s, int first_token) {
#define FOR_EACH_STEP UNROLL for (int step = 0, column = ITEM % TEAM * 4; step < STEPS; ++step, column += 4 * TEAM)
    const Start start = START_OF(min(first_token + ITEM / TEAM, (int)a->tokens - 1));
    float4 x[STEPS];
    FOR_EACH_STEP x[step] = load_x(a, start, column);
#if NORMED
    float mean = 0, squares = 0;
    if (CENTERED) {
        FOR_EACH_STEP mean += sum4(x[step]);
        mean = sum_over_team(mean, s->slots[0], TEAM) / COLUMNS;
    }
    FOR_EACH_STEP x[step] = centered(a, x[step], column, mean), squares += sum4(x[step] * x[step]);
    const float factor = rsqrt(sum_over_team(squares, s->slots[1], TEAM) / COLUMNS + a->eps);
    FOR_EACH_STEP x[step] = normalized(a, x[step], column, factor);
#endif
    FOR_EACH_STEP if (column < 128 * TILES) s->held.x[ITEM / TEAM][HELD_AT(column)] = x[step];
}

INLINE void multiply_tile(local const Scratch* s, const Cells* cells, int tile, float4* sums) {
    float4 most[EIGHTS] = {0}, rest[EIGHTS] = {0};
    UNROLL for (int run = 0; run < 8; ++run) {
        const float4 upper = decode4(&cells->band[0], run), lower = decode4(&cells->band[1], run);
        const float4 first = (float4)(upper.lo, lower.lo), second = (float4)(upper.hi, lower.hi);
        UNROLL for (int e = 0; e < EIGHTS; ++e) {
            const float4 x = s->held.x[8 * e + LINE][HELD_AT(32) * (4 * tile + SLOT) + run];
            most[e] = multiply_first_bits(multiply_first_bits(most[e], first, x.lo), second, x.hi);
            rest[e] = multiply_last_bits(multiply_last_bits(rest[e], first, x.lo), second, x.hi);
        }
    }
    UNROLL for (int e = 0; e < EIGHTS; ++e) sums[e] += select(most[e] + rest[e], most[e], isinf(most[e]));
}

INLINE void narrow(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const int runs = CEIL_DIV((int)a->pairs, GROUP_PAIRS), share = WARP / GROUP_PAIRS;
    const int first_token = group / runs * TOKENS;
    const Pair pair = locate_pair(a, group % runs * GROUP_PAIRS + WARP % GROUP_PAIRS);
    const Slabs slabs = slabs_of(&pair);
    prefetch_weights(a, &slabs, share);
    hold_tokens(a, s, first_token);
    Cells cells;
    load_cells(&cells, &slabs, min(share, TILES - 1));
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 sums[EIGHTS] = {0};
#pragma unroll 1
    for (int tile = share; tile < TILES; tile += SHARES) {
        multiply_tile(s, &cells, tile, sums);
        if (tile + SHARES < TILES) load_cells(&cells, &slabs, tile + SHARES);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int e = 0; e < EIGHTS; ++e) s->held.sums[share][e][WARP % GROUP_PAIRS][LANE] = sums[e];
    barrier(CLK_LOCAL_MEM_FENCE);

    // A pair's first warps finish eight tokens each.
    if (share >= EIGHTS) return;
    float4 sum = 0;
    UNROLL for (int other = 0; other < SHARES; ++other) sum += s->held.sums[other][share][WARP % GROUP_PAIRS][LANE];
    const int token = first_token + 8 * share + 2 * SLOT;
    if (token < a->tokens) store_pair(&pair, token, LINE, sum.x, sum.z);
    if (token + 1 < a->tokens) store_pair(&pair, token + 1, LINE, sum.y, sum.w);
}
