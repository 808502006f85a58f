// The two products of a mixture of experts for few tokens, each with a step that would cost a wait of its own.
//
// With CHOOSES, a place is one choice of a token. Each of its groups finds that expert from the scores for itself,
// and one group of each token stores the ids and the shares.
// With SUMMED, a place is a token. A group multiplies its rows of all the token's TERMS experts, and adds them up.
//
// A place has an equal number of the GROUPS, and each of those a run of pairs. One pair of one expert is a strip. The
// strips are cut into batches of BATCH_TILES tiles, of which each warp takes an equal run, with one always on its way.
#pragma own Shared Job Batch Late job_of keep_x has_blank prepare_x multiply expert_of_term strip_at first_batch
#pragma own sweep_strips fetch_late finish experts
#define LOCAL_CODEBOOK 1
#include "nvidia/product/weights.cl"
#include "lib/product/activations.cl"
#include "nvidia/product/early_operands.cl"
#include "nvidia/watch.cl"
#if ROUNDED
#define TILE_SPACE local
#define EVERY_REST 1
#include "nvidia/product/int8.cl"
#endif
#if CHOOSES
#include "nvidia/product/choose.cl"
#endif

#define BATCHES CEIL_DIV(TILES, BATCH_TILES)
#define HAS_TILE(tile) (TILES % BATCH_TILES == 0 || (tile) < TILES)
#define X_TILES (TERMS * TILES)
// Half a warp prepares a tile of x.
#define X_STEPS CEIL_DIV(X_TILES, 2 * WARPS)
#define X_AT_ONCE (X_STEPS < 3 ? X_STEPS : 3)

typedef struct {
#if CODEBOOK_BYTES
    uint4 codebook[CODEBOOK_BYTES / 16];
#endif
#if ROUNDED
    RoundedTile tiles[CEIL_DIV(X_TILES, 2) * 2];
#else
    // The four groups of a tile lie side by side, so that a warp's reads never meet in a bank.
    float4 values[CEIL_DIV(X_TILES, 2) * 2][8][4];
#endif
    float squares[WARPS];
    int chosen[32];
    // A warp leaves its sums for a strip at warp + strip, which no other warp and strip give.
    float2 sums[WARPS + MOST_PAIRS * TERMS][BAND_ROWS];
} Shared;

// A group's work. `share` is the batches of each warp.
typedef struct {
    uint place, first_pair, pairs, share;
} Job;

// It has no pairs if the places leave it over.
INLINE Job job_of(const Args* a, uint group) {
    const uint runs = GROUPS / (uint)PLACES, run_pairs = CEIL_DIV(PAIRS, runs);
    Job job = {group / runs, min(group % runs * run_pairs, (uint)PAIRS)};
    job.pairs = job.place < PLACES ? min(run_pairs, PAIRS - job.first_pair) : 0;
    job.share = CEIL_DIV(run_pairs * TERMS * BATCHES, WARPS);
    return job;
}

INLINE void keep_x(local Shared* shared, int tile, float8 x) {
#if ROUNDED
    keep_rounded(&shared->tiles[tile], x);
#else
    shared->values[tile][LANE % 4][LANE / 4 % 4] = x.lo, shared->values[tile][LANE % 4 + 4][LANE / 4 % 4] = x.hi;
#endif
}

INLINE bool has_blank(const float8 x[X_AT_ONCE]) {
    bool found = false;
    UNROLL for (int i = 0; i < X_AT_ONCE; ++i) found |= is_blank4(x[i].lo) | is_blank4(x[i].hi);
    return found;
}

// A norm's factor waits for the sums. This returns the item's part of the squares.
INLINE float prepare_x(const Args* a, local Shared* shared, const Job* job) {
#define FOR_EACH_STEP                                                                               \
    UNROLL for (uint i = 0, tile = first * 2 * WARPS + ITEM / 16; i < X_AT_ONCE; ++i, tile += 2 * WARPS) \
        if (first + i < X_STEPS && tile / 2 < CEIL_DIV(X_TILES, 2))
// Past the last tile, it is past the last column.
#define COLUMN ((tile < X_TILES ? tile % TILES : TILES) * 128 + LANE / 4 % 4 * 32 + LANE % 4 * 4)
#define ROW_START X_ROW_AT((job->place * TERMS + tile / TILES) / ROW_CHOICES)
#define WATCHED(column) ((column) < COLUMNS ? load_watched4((global float*)a->x + ROW_START + (column)) : (float4)0)
    float squares = 0;
#pragma unroll 1
    for (uint first = 0; first < X_STEPS; first += X_AT_ONCE) {
        float8 x[X_AT_ONCE] = {0}, gains[X_AT_ONCE] = {0};
#if WATCHES_X
        FOR_EACH_STEP x[i] = (float8)(WATCHED(COLUMN), WATCHED(COLUMN + 16));
        WHILE_MISSING(has_blank(x)) FOR_EACH_STEP x[i] = (float8)(WATCHED(COLUMN), WATCHED(COLUMN + 16));
#else
        FOR_EACH_STEP {
            x[i] = (float8)(load_x(a, ROW_START, COLUMN), load_x(a, ROW_START, COLUMN + 16));
#if NORMED
            gains[i] = (float8)(normalized(a, 1, COLUMN, 1), normalized(a, 1, COLUMN + 16, 1));
#endif
        }
#endif
        FOR_EACH_STEP {
            squares += sum8(x[i] * x[i]);
            keep_x(shared, tile, NORMED ? x[i] * gains[i] : x[i]);
        }
    }
    return squares;
}

INLINE void multiply(float sums[2], const Cells* cells, local const Shared* shared, int tile) {
#if ROUNDED
    multiply_rounded(sums, cells, &shared->tiles[tile], true, true);
#else
    UNROLL for (int i = 0; i < 8; ++i) {
        const float4 x = shared->values[tile][i][LANE % 4];
        UNROLL for (int band = 0; band < 2; ++band) {
            const float4 w = decode4(&cells->band[band], i);
            sums[band] = fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sums[band]))));
        }
    }
#endif
}

// In `ids`, lane t has the expert of term t. A whole warp must ask.
INLINE int expert_of_term(int ids, uint term) { return TERMS == 1 ? ids : integer_from_lane(ids, term); }

INLINE Slabs strip_at(const Args* a, const Job* job, int ids, uint strip) {
    Pair pair = locate_pair(a, job->first_pair + strip / TERMS);
    move_to_expert(a, &pair, expert_of_term(ids, strip % TERMS));
    return slabs_of(&pair);
}

// The weights that a warp has asked for.
typedef struct {
    Slabs slabs;
    Cells cells[BATCH_TILES];
} Batch;

#define BEGIN_OF(job) (WARP * (job)->share)
#define END_OF(job) min(BEGIN_OF(job) + (job)->share, (job)->pairs * TERMS * BATCHES)

INLINE void first_batch(const Args* a, const Job* job, int ids, Batch* batch) {
    const uint begin = BEGIN_OF(job);
    batch->slabs = strip_at(a, job, ids, begin / BATCHES);
    if (begin < END_OF(job))
        UNROLL for (uint i = 0, tile = begin % BATCHES * BATCH_TILES; i < BATCH_TILES; ++i, ++tile)
            if (HAS_TILE(tile)) load_cells(&batch->cells[i], &batch->slabs, tile);
}

INLINE void sweep_strips(const Args* a, local Shared* shared, const Job* job, int ids, Batch* batch) {
    const uint end = END_OF(job);
    float sums[2] = {0, 0};
#pragma unroll 1
    for (uint now = BEGIN_OF(job); now < end; ++now) {
        const uint next = now + 1, tile = now % BATCHES * BATCH_TILES, next_tile = next % BATCHES * BATCH_TILES;
        const uint strip = now / BATCHES;
        if (next_tile == 0) batch->slabs = strip_at(a, job, ids, strip + 1);
        UNROLL for (uint i = 0; i < BATCH_TILES; ++i) {
            Cells* cells = &batch->cells[i];
            UNROLL for (int band = 0; band < 2; ++band) USE_CODEBOOK(cells->band[band], (local uchar*)shared->codebook);
            if (HAS_TILE(tile + i)) multiply(sums, cells, shared, strip % TERMS * TILES + tile + i);
            if (next < end && HAS_TILE(next_tile + i)) load_cells(cells, &batch->slabs, next_tile + i);
        }
        if (next_tile != 0 && next < end) continue;
        shared->sums[WARP + strip][LANE / 4] = (float2)(sum_over_lanes(sums[0], 1, 4), sum_over_lanes(sums[1], 1, 4));
        sums[0] = sums[1] = 0;
    }
}

// In the end an item takes one term of one result. TERM_LANES neighbours have the terms of a row.
#define RESULT_ITEMS(job) ((job)->pairs * PAIR_ROWS * TERM_LANES)
#define TERM_OF(item) min((item) % TERM_LANES, TERMS - 1u)
#define ROW_OF(job, item) ((job)->first_pair * PAIR_ROWS + (item) / TERM_LANES)

// What it needs besides its sums.
typedef struct {
    Operands operands;
    float addend;
} Late;

INLINE Late fetch_late(const Args* a, const Job* job, int ids, uint item) {
    const Pair pair = locate_pair(a, 0);
    const uint row = min(ROW_OF(job, item), pair.rows - 1u), choice = job->place * TERMS + TERM_OF(item);
    Late late = {fetch_operands(&pair, choice, row, expert_of_term(ids, TERM_OF(item))), 0};
#if ADDED
    late.addend = LOAD(f32, 1, a->addend, (long)job->place * pair.rows + row);
#endif
    return late;
}

// In `shares`, lane t has that of term t.
INLINE void finish(const Args* a, local const Shared* shared, const Job* job, uint item, Late late, float shares) {
    const uint row = item / TERM_LANES % PAIR_ROWS, pair = min(item / TERM_LANES / PAIR_ROWS, job->pairs - 1);
    const uint strip = pair * TERMS + TERM_OF(item);
    float2 sums = 0;
    for (uint warp = strip * BATCHES / job->share; warp * job->share < (strip + 1) * BATCHES; ++warp)
        sums += shared->sums[warp + strip][row % BAND_ROWS];
#if NORMED
    sums *= rsqrt(sum16(*(local const float16*)shared->squares) / COLUMNS + a->eps);
#endif
    float result = epilogue_with(late.operands, row < BAND_ROWS ? sums.x : sums.y, sums.y);
#if SUMMED
    result *= from_lane(shares, TERM_OF(item));
    result = sum_over_lanes(item % TERM_LANES < TERMS ? result : 0, 1, TERM_LANES) + late.addend;
#endif
    if (item % TERM_LANES == 0 && item < RESULT_ITEMS(job) && ROW_OF(job, item) < a->rows0)
        STORE(Y_TYPE, 1, a->y0, (long)job->place * a->rows0 + ROW_OF(job, item), result);
}

INLINE void experts(const Args* a, int group, int groups, local uchar* scratch) {
    local Shared* shared = (local Shared*)scratch;
    const Job job = job_of(a, group);
    if (job.pairs == 0) {
        AWAIT_INPUTS();
        return;
    }
#if CODEBOOK_BYTES
    for (int i = ITEM; i < CODEBOOK_BYTES / 16; i += GROUP_SIZE)
        shared->codebook[i] = ((global const uint4*)(a->w0 - CODEBOOK_BYTES))[i];
#endif
#ifdef GAIN_TYPE
    if (ITEM < CEIL_DIV(COLUMNS, 32)) prefetch_to_l2(a->gain + ITEM * 32 * BYTES_OF(GAIN_TYPE));
#endif
    // Registers that some path leaves unset would count as live through all links of a persistent kernel.
    Batch batch = {0};

#if CHOOSES
    const uint token = job.place / USED, turn = job.place % USED;
    AWAIT_UNWATCHED();
    // The last warp has the least of x to prepare. x is older than the scores, so the others need not wait for those.
    if (WARP == WARPS - 1) choose_in_warp(a, token, turn + 1, shared->chosen);
    const float squares = prepare_x(a, shared, &job);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int ids = shared->chosen[turn];
    const float shares = 1;
    first_batch(a, &job, ids, &batch);
    if (NORMED) shared->squares[WARP] = sum_over_lanes(squares, 1, 32);
    if (turn == USED - 1 && job.first_pair == 0 && WARP == WARPS - 1) store_choices(a, token, shared->chosen, LANE, 32);
#else
    // Where x comes from the same experts, the ids were stored long ago. So a look at them before the wait is nearly
    // always right, and the weights arrive meanwhile. That look passes the cache by, which must keep nothing stale.
    const uint choice = job.place * TERMS + min(LANE, TERMS - 1);
    int ids = clamp(((volatile global const int*)a->ids)[choice], 0, (int)a->experts - 1);
    first_batch(a, &job, ids, &batch);
    AWAIT_UNWATCHED();
#define WATCHED_AT(words) load_watched((global const float*)(words) + choice)
#define WATCHED_CHOICE (float2)(WATCHED_AT(a->ids), WATCHED_AT(a->shares))
    float2 id_and_share = WATCHED_CHOICE;
    prepare_x(a, shared, &job);
    WHILE_MISSING(is_blank(id_and_share.x) || is_blank(id_and_share.y)) id_and_share = WATCHED_CHOICE;
    const float shares = id_and_share.y;
    if (is_true_in_any_lane(as_int(id_and_share.x) != ids)) {
        ids = max(expert_at(a, choice), 0);
        first_batch(a, &job, ids, &batch);
    }
#endif
    Late late = {0};
    if (WARP * 32 < RESULT_ITEMS(&job)) late = fetch_late(a, &job, ids, ITEM);
    if (SUMMED) barrier(CLK_LOCAL_MEM_FENCE);

    sweep_strips(a, shared, &job, ids, &batch);
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint item = ITEM; item / 32 * 32 < RESULT_ITEMS(&job); item += GROUP_SIZE) {
        if (item >= GROUP_SIZE) late = fetch_late(a, &job, ids, item);
        finish(a, shared, &job, item, late, shares);
    }
}
