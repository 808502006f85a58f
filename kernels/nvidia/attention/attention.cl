// Attention for many queries on tensor cores. The rows of q that share a head of keys are numbered token by token. A
// warp has 16 of them, in 16 bits or in two such PARTS, with a power-of-two scale each. Keys and values pass through
// local memory a tile at a time (tiles.cl), one tile ahead, or further if the group has FETCH_WARPS for just that.
//
// A job is a group's rows, one slice of the values' columns, and with SPLIT one share of the keys, of which it leaves a
// part for merge_splits.cl. A persistent kernel has more warps and fewer registers, so in a link ROW_WARPS warps have
// the same rows, and each sums some of the columns. Its groups take only as many rows as they must, and their other
// warps just bring tiles.
//
// ENGINE_FILE gives the type Query, and these functions:
//   place_query(query, warp, room)                         `room` is the local memory that the tiles leave
//   load_step(a, row, step)                                a lane's four values of q for one step
//   keep_step(query, step, r, high, low)                   takes their parts
//   score_tile(scores, query, tile, count)                 multiplies q by the first `count` keys
//   weigh_values(sums, from_zero, weights, tile, count)    adds their values by their weights
#pragma own Job Tiles job_of share_of load_query attend_to_tile fetch_tiles take_tiles run_job attend
#include "nvidia/attention/tiles.cl"
#include "lib/attention/mend.cl"

typedef struct {
    long batch;
    int key_head, slice, split, first_row, rows, warp;
    // The keys of the sequence, and those that the job walks.
    int length, begin, end;
} Job;

#define SHARING (HEADS / KEY_HEADS)
#if IS_LINK
#define GROUP_ROWS a->group_rows
#else
#define GROUP_ROWS (16 * (WARPS - FETCH_WARPS))
#endif
#define WARP_ROW (job->first_row + job->warp / ROW_WARPS * 16)
// A lane works on two of its warp's rows, eight apart. The last row of all stands in for those after it.
#define FOR_EACH_ROW UNROLL for (int r = 0; r < 2; ++r)
#define ROW(r) (WARP_ROW + LANE / 4 + 8 * (r))
#define QUERY_OF(row) ((int)((uint)min(row, job->rows - 1) / SHARING))
#define HEAD_OF(row) (job->key_head * SHARING + (int)((uint)(row) % SHARING))
#define POSITION_OF(row) (job->length - (int)a->queries + QUERY_OF(row))

// A lane has four of each sixteen of the `count` keys' scores, and two of each piece's sums.
#define FOR_EACH_SCORE UNROLL for (int s = 0; s < count / 4; ++s)
#define SCORE scores[s / 2 * 4 + 2 * r + s % 2]
#define LANE_KEY(first) ((first) + LANE % 4 * 4)
#define KEY_STEP (s / 4 * 16 + s % 4)
#define WARP_PIECES (SLICE_PIECES / ROW_WARPS)
#define FIRST_PIECE (WARP % ROW_WARPS * WARP_PIECES)
#define LANE_COLUMN (first_column_of(job->slice) + 8 * FIRST_PIECE + LANE % 4 * 2)
#define SUMS (4 * WARP_PIECES)

// The tensor cores take two pieces in a step. A last piece that is alone stands twice among the keys, and q has its low
// part, or zeros, in the second place.
#define STEPS CEIL_DIV(KEY_PIECES, 2)
#define IS_HALF_STEP(step) (2 * (step) + 1 == KEY_PIECES)
// The products of two operands' parts, the small ones first. That of the two low parts is too small to matter.
#define FOR_EACH_TERM(left, right) \
    UNROLL for (int term = 4 - 2 * PARTS, left = 0, right = PARTS - 1; term < 3; ++term, left = term == 1, right = 0)

#include ENGINE_FILE
#include "nvidia/attention/mask.cl"
#include "nvidia/attention/softmax.cl"
#include "nvidia/attention/results.cl"

INLINE Job job_of(const Args* a, uint number) {
    const uint rows = a->queries * SHARING, tiles = CEIL_DIV(rows, GROUP_ROWS), splits = SPLIT ? a->splits : 1;
    const uint rest = number / SLICES / KEY_HEADS, tile = rest / splits;
    // The last rows see the most keys, so they start first.
    return (Job){.batch = tile / tiles,
                 .key_head = number / SLICES % KEY_HEADS,
                 .slice = number % SLICES,
                 .split = rest % splits,
                 .first_row = (tiles - 1 - tile % tiles) * GROUP_ROWS,
                 .rows = rows,
                 // The shuffle tells the assembler that a warp's lanes agree, so that they share their addresses.
                 .warp = integer_from_lane(WARP, 0) - FETCH_WARPS};
}

INLINE int2 share_of(const Args* a, const Job* job, int begin, int end) {
    if (!SPLIT) return (int2)(begin, end);
    const int share = CEIL_DIV(max(end - begin, 0), a->splits), first = begin + job->split * share;
    return (int2)(first, min(first + share, end));
}

// Multiplies the rows by the scale of the scores, and leaves what a stored 1 stands for in each.
INLINE void load_query(const Args* a, const Job* job, Query* query, float* units) {
    float4 values[2][STEPS];
    FOR_EACH_ROW {
        const long row = VALUES_BEFORE(q, job->batch, HEAD_OF(ROW(r)), QUERY_OF(ROW(r)));
        UNROLL for (int step = 0; step < STEPS; ++step) values[r][step] = load_step(a, row, step);
    }
    const float factor = a->scale * SCORE_UNIT;
    FOR_EACH_ROW {
        float peak = 0;
        UNROLL for (int step = 0; step < STEPS; ++step) peak = fmax(peak, greatest4(fabs(values[r][step] *= factor)));
        const float scale = f16_scale_for(max_over_lanes(peak, 1, 4));
        units[r] = inverse_of_power(scale);
        UNROLL for (int step = 0; step < STEPS; ++step) {
            const float4 x = values[r][step] * scale;
#if PARTS == 2
            const uint4 parts = (uint4)(split_pair(x.lo), split_pair(x.hi));
            keep_step(query, step, r, parts.even, parts.odd);
#else
            keep_step(query, step, r, (uint2)(JOIN(pack_, KEY_HALF)(x.x, x.y), JOIN(pack_, KEY_HALF)(x.z, x.w)), 0);
#endif
        }
    }
}

INLINE void attend_to_tile(const Args* a, const Job* job, const Query* query, const float* query_units,
                           Softmax* softmax, local const uchar* tile, int first, bool is_masked, const int count) {
    float scores[KEYS / 2], units[2];
    // A unit of zero would turn a hidden score into NaN.
    FOR_EACH_ROW units[r] = fmax(query_units[r] * units_of(tile).x, FLT_MIN);
    score_tile(scores, query, SHARED_ADDRESS(tile), count);
    add_values(a, job, softmax, scores, units, first, is_masked, tile, count);
}

// The tiles that a job walks. If the keys end early in their last tile, that has shorter code of its own, and comes
// first.
typedef struct {
    Source source;
    int first, end_whole;
    bool has_short_tile;
} Tiles;

#if FETCH_WARPS
INLINE void fetch_tiles(const Args* a, const Job* job, const Tiles* tiles, local uchar* scratch) {
    uint turn = 0;
    if (tiles->has_short_tile) request_tile(a, &tiles->source, scratch, turn++, tiles->end_whole * KEYS, LAST_KEYS);
#pragma unroll 1
    for (int next = tiles->first; next < tiles->end_whole; next = next_seen_tile(a, job, next + 1, tiles->end_whole))
        request_tile(a, &tiles->source, scratch, turn++, next * KEYS, KEYS);
    commit_copies();
    AWAIT_COPIES(0);
}
#define REQUEST_TILE(turn, number, count)
#else
#define REQUEST_TILE(turn, number, count) request_tile(a, &tiles->source, scratch, turn, (number) * KEYS, count)
#endif

INLINE void take_tiles(const Args* a, const Job* job, const Tiles* tiles, int2 checked, local uchar* scratch) {
    const int end_whole = tiles->end_whole;
    int next = tiles->first;
    if (tiles->has_short_tile)
        REQUEST_TILE(0, end_whole, LAST_KEYS);
    else if (next < end_whole)
        REQUEST_TILE(0, next, KEYS);

    // With wgmma, four warps work together or not at all.
    const int team_row = BY_WGMMA ? job->first_row + job->warp / 4 * 64 : WARP_ROW;
    const bool has_rows = team_row < min(job->first_row + (int)GROUP_ROWS, job->rows);
    Query query;
    Softmax softmax;
    float query_units[2];
    place_query(&query, job->warp, scratch + BUFFER_BYTES);
    if (has_rows) load_query(a, job, &query, query_units);
    start_softmax(a, job, &softmax);
#if FETCH_WARPS
    show_writes_to_tensor_cores();
    asm volatile("bar.sync 1, %0;" ::"n"(GROUP_SIZE - 32 * FETCH_WARPS) : "memory");
#else
    check_keys(a, job->batch, checked.x, checked.y);
#endif

#define TAKE_TILE(number, count)                                    \
    const bool is_masked = is_masked_tile(a, job, number);          \
    local const uchar* tile = receive_tile(scratch, turn++, count); \
    if (next < end_whole) REQUEST_TILE(turn, next, KEYS);           \
    if (has_rows) attend_to_tile(a, job, &query, query_units, &softmax, tile, (number) * KEYS, is_masked, count);
    uint turn = 0;
    if (tiles->has_short_tile) {
        TAKE_TILE(end_whole, LAST_KEYS)
    }
#pragma unroll 1
    while (next < end_whole) {
        const int number = next;
        next = next_seen_tile(a, job, number + 1, end_whole);
        TAKE_TILE(number, KEYS)
    }

    if (!has_rows) return;
    finish_softmax(a, job, &softmax, query_units);
    store_results(a, job, &softmax);
}

INLINE void run_job(const Args* a, Job* job, local uchar* scratch) {
    job->length = length_of(a, job->batch);
    const int first_seen = FIRST_SEEN(POSITION_OF(job->first_row));
    const int end_seen = max(END_SEEN(POSITION_OF(job->first_row + GROUP_ROWS - 1), job->length), 0);
    const int end_tile = CEIL_DIV(end_seen, KEYS), first_tile = next_seen_tile(a, job, first_seen / KEYS, end_tile);
    const int2 share = share_of(a, job, first_tile, SPLIT ? end_of_seen_tiles(a, job, first_tile, end_tile) : end_tile);
    job->begin = max(share.x * KEYS, first_seen), job->end = min(share.y * KEYS, end_seen);

    const int end_whole = LAST_KEYS < KEYS ? min(share.y, (int)a->keys / KEYS) : share.y;
    const Tiles tiles = {source_of(a, job->batch, job->key_head, job->slice, first_seen, end_seen),
                         SPLIT ? next_seen_tile(a, job, share.x, end_whole) : share.x, end_whole,
                         end_whole < share.y && share.x <= end_whole};
    const int2 checked = share_of(a, job, first_seen, end_seen);
#if FETCH_WARPS
    check_keys(a, job->batch, checked.x, checked.y);
    start_buffers(scratch);
    if (job->warp < 0) {
        SHED_REGISTERS(72);
        fetch_tiles(a, job, &tiles, scratch);
    } else {
        CLAIM_REGISTERS(216);
        take_tiles(a, job, &tiles, checked, scratch);
    }
#else
    take_tiles(a, job, &tiles, checked, scratch);
#endif
}

INLINE void attend(const Args* a, int group, int groups, local uchar* scratch) {
    // The swizzle of wgmma goes by the bits of an address.
    if (BY_WGMMA && !SCALED) scratch += -SHARED_ADDRESS(scratch) % 1024;
    Job job = job_of(a, group);
    AWAIT_INPUTS();
#if TAKES_TURNS
    // A link has no more groups than there are compute units.
#pragma unroll 1
    for (; group < a->jobs; group += groups, job = job_of(a, group)) {
        run_job(a, &job, scratch);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    run_job(a, &job, scratch);
#endif
}
