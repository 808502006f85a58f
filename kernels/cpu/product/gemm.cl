// An int8 product for many tokens, from the Blocks of prepare.cl. A group takes one pair of bands and a run of tokens.
// It unpacks PANEL_BLOCKS blocks of columns at a time into a panel that stays in the first-level cache, and passes
// the tokens over that, TILE_TOKENS at a time, with their sums in registers. A tile's few Rests go first.
#define BANDS 2
#define BLOCK_SPACE global
#define WEIGHT_SPACE local
// How `multiply_tile` is declared, unless byte_dot.cl needs it otherwise.
#define TILE_LOOP INLINE
#include "lib/vectors.cl"
#include "lib/product/pairs.cl"
#include "cpu/product/product.cl"
#include "cpu/product/token_runs.cl"

typedef struct {
    Weights panel[PANEL_BLOCKS][BANDS];
    Real sums[GROUP_TOKENS][BANDS];
} Scratch;

typedef struct {
    int blocks;
    // Where each band's weights for the next panel start.
    global const uchar* next[BANDS];
} Panel;

TILE_LOOP void multiply_rests(local Scratch* s, int tile, global const Rests* rests) {
    for (global const Rest *rest = rests->list, *end = rest + rests->count; rest != end; ++rest) {
        local Real* sums = s->sums[tile * TILE_TOKENS + rest->token];
        Real own[1][BANDS] = {{sums[0], sums[1]}};
        accumulate(own, s->panel[rest->block], &rest->values, 1);
        sums[0] = own[0][0], sums[1] = own[0][1];
    }
}

// The tiles take turns to prefetch the next panel, which spreads that over all the arithmetic. Each also
// prefetches the next tile's Rests, of which there are seldom half as many again as its own.
TILE_LOOP void multiply_tile(local Scratch* s, const Panel* panel, int tile, int tiles, global const Block* blocks,
                             global const Rests* rests) {
    const int tokens = TILE_TOKENS, first_token = tile * TILE_TOKENS;
    const int rest_step = rests->count * (3 * sizeof(Rest) / 2) / PANEL_BLOCKS;
    Real sums[TILE_TOKENS][BANDS];
    FOR_EACH_SUM(token, band) sums[token][band] = s->sums[first_token + token][band];
    for (int i = 0, turn = tile; i < panel->blocks; ++i) {
        if (i == turn) {
            UNROLL for (int band = 0; band < BANDS; ++band)
                PREFETCH_BYTES(panel->next[band] + i * TILE_STEP, TILE_BYTES);
            turn += tiles;
        }
        PREFETCH((global const uchar*)(rests + 1) + i * rest_step);
        accumulate(sums, s->panel[i], blocks + i * TILE_TOKENS, tokens);
    }
    FOR_EACH_SUM(token, band) s->sums[first_token + token][band] = sums[token][band];
}

INLINE void gemm(const Args* a, int group, int groups, local uchar* scratch) {
    local Scratch* s = (local Scratch*)scratch;
    Pair pair = locate_pair(a, group % a->pairs);
    const int run = group / a->pairs, runs = groups / a->pairs;
    const long first_token = RUN_START(run, runs);
    if (!route_pair(a, &pair, first_token)) return;
    const int tokens = min(RUN_START(run + 1, runs), (long)TOKENS_END(first_token)) - first_token;
    const int tiles = CEIL_DIV(tokens, TILE_TOKENS);
    global const uchar* slabs[BANDS];
    UNROLL for (int band = 0; band < BANDS; ++band)
        slabs[band] = slab_of(a, pair.matrix[band], pair.first_row[band], pair.rows);

    for (int token = 0; token < tiles * TILE_TOKENS; ++token) s->sums[token][0] = s->sums[token][1] = 0;
    for (uint first = 0; first < ROW_BLOCKS; first += PANEL_BLOCKS) {
        const int count = min(ROW_BLOCKS - first, (uint)PANEL_BLOCKS);
        const bool last = first + count == ROW_BLOCKS;
        for (int i = 0; i < count; ++i)
            UNROLL for (int band = 0; band < BANDS; ++band) unpack_tile(&s->panel[i][band], slabs[band], first + i);

        // After the last panel, this core most likely takes the next pair.
        const long ahead = last ? PAIR_ROWS / LANES * SLAB_BYTES(a->columns) : (first + count) * (long)TILE_STEP;
        const Panel panel = {count, {slabs[0] + ahead, slabs[1] + ahead}};
        for (int tile = 0, token = 0; tile < tiles; ++tile, token += TILE_TOKENS) {
            const long block = (first_token + token) * ROW_BLOCKS + first * TILE_TOKENS;
            global const Rests* rests = rests_of(a, first_token / TILE_TOKENS + tile, first);
            multiply_rests(s, tile, rests);
            multiply_tile(s, &panel, tile, tiles, (global const Block*)a->blocks + block, rests);
            if (!last) continue;
#pragma nounroll
            for (int i = token; i < min(token + TILE_TOKENS, tokens); ++i)
                store_pair(&pair, first_token + i, 0, s->sums[i][0], s->sums[i][1]);
        }
    }
}
