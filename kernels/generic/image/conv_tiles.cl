// A convolution as a tiled product, on any device. An item gathers one pixel's x into local memory, DEPTH terms at a
// time and one step ahead, and sums 8 pixels for an eighth of the tile's filters.
#include "lib/lanes.cl"
#include "lib/image/tile.cl"

#define ACROSS (GROUP_SIZE / 8)
#define ITEM_FILTERS (TILE_FILTERS / 8)
#define FETCHED_WEIGHTS (DEPTH * TILE_FILTERS / GROUP_SIZE)
#define FETCHED_FILTER(i) (ITEM / DEPTH + (i) * (GROUP_SIZE / DEPTH))
#define NO_TARGET ((Index)(-1))

typedef struct {
    float inputs[2][DEPTH][TILE_PIXELS];
    // The extra four spread a filter's terms over the banks.
    float weights[2][DEPTH][TILE_FILTERS + 4];
    Term terms[2][DEPTH];
    Index targets[TILE_PIXELS];
} Scratch;

typedef struct {
    float inputs[DEPTH], weights[FETCHED_WEIGHTS];
} Fetched;

INLINE void list_terms(const Args* a, const Tile* tile, local Scratch* s, int step) {
    if (ITEM < DEPTH) s->terms[step & 1][ITEM] = tile_term(a, tile, (Index)step * DEPTH + ITEM);
}

INLINE void fetch(const Args* a, const Tile* tile, Pixel pixel, local const Term* terms, Fetched* fetched) {
    UNROLL for (int i = 0; i < DEPTH; ++i) {
        const Term term = terms[i];
        fetched->inputs[i] = meet(a, pixel, term) ? LOAD(X_TYPE, 1, a->x, pixel.x + term.x) : 0.0f;
    }
    const Term own = terms[ITEM % DEPTH];
    UNROLL for (int i = 0; i < FETCHED_WEIGHTS; ++i)
        fetched->weights[i] =
            own.row != NOWHERE ? LOAD(W_TYPE, 1, a->w, filter_start(a, tile, FETCHED_FILTER(i)) + own.w) : 0.0f;
}

// An item sums pixels that are ACROSS apart, so that neighbours store side by side. Here they lie in two runs of four.
INLINE void stash(local Scratch* s, int side, const Fetched* fetched) {
    const int turn = ITEM / ACROSS, slot = (turn / 4 * ACROSS + ITEM % ACROSS) * 4 + turn % 4;
    UNROLL for (int i = 0; i < DEPTH; ++i) s->inputs[side][i][slot] = fetched->inputs[i];
    UNROLL for (int i = 0; i < FETCHED_WEIGHTS; ++i)
        s->weights[side][ITEM % DEPTH][FETCHED_FILTER(i)] = fetched->weights[i];
}

INLINE void multiply(local const Scratch* s, int side, float8* sums) {
    UNROLL for (int term = 0; term < DEPTH; ++term) {
        local const float4* inputs = (local const float4*)s->inputs[side][term] + ITEM % ACROSS;
        local const float4* weights = (local const float4*)(s->weights[side][term] + ITEM / ACROSS * ITEM_FILTERS);
        const float8 x = (float8)(inputs[0], inputs[ACROSS]);
        UNROLL for (int i = 0; i < ITEM_FILTERS; i += 4) {
            const float4 w = weights[i / 4];
            sums[i] += w.x * x, sums[i + 1] += w.y * x, sums[i + 2] += w.z * x, sums[i + 3] += w.w * x;
        }
    }
}

INLINE void store_sums(const Args* a, const Tile* tile, local const Scratch* s, const float8* sums) {
    Index targets[8];
    UNROLL for (int p = 0; p < 8; ++p) targets[p] = s->targets[p * ACROSS + ITEM % ACROSS];
    UNROLL for (int i = 0; i < ITEM_FILTERS; ++i) {
        const int filter = ITEM / ACROSS * ITEM_FILTERS + i;
        if (!has_filter(a, tile, filter)) continue;
        const float8 y = sums[i] + tile_bias(a, tile, filter);
        const float values[8] = {y.s0, y.s1, y.s2, y.s3, y.s4, y.s5, y.s6, y.s7};
        UNROLL for (int p = 0; p < 8; ++p)
            if (targets[p] != NO_TARGET) STORE(Y_TYPE, 1, a->y, targets[p] + filter_target(a, tile, filter), values[p]);
    }
}

INLINE void conv_tiles(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    const Tile tile = locate_tile(a, group);
    const Pixel pixel = pixel_of(a, &tile.part, tile.first_pixel + ITEM);
    s->targets[ITEM] = pixel.row == NOWHERE ? NO_TARGET : pixel.y;
    list_terms(a, &tile, s, 0);
    list_terms(a, &tile, s, 1);
    barrier(CLK_LOCAL_MEM_FENCE);

    Fetched fetched;
    fetch(a, &tile, pixel, s->terms[0], &fetched);
    stash(s, 0, &fetched);
    float8 sums[ITEM_FILTERS];
    UNROLL for (int i = 0; i < ITEM_FILTERS; ++i) sums[i] = 0;
#pragma unroll 1
    for (int step = 0; step < tile.steps; ++step) {
        const int side = step & 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch(a, &tile, pixel, s->terms[side ^ 1], &fetched);
        // The branch in here keeps compilers from moving the loads down among the products.
        list_terms(a, &tile, s, step + 2);
        multiply(s, side, sums);
        stash(s, side ^ 1, &fetched);
    }
    store_sums(a, &tile, s, sums);
}
